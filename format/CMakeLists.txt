set(backends crypto_$<IF:$<BOOL:${OMFORGE_CRYPTO}>,openssl,none>.cpp compression_$<IF:$<BOOL:${OMFORGE_ZSTD}>,zstd,none>.cpp)
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/model_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/model.fbs
  DEPENDS model.fbs)

omforge_component(omforge_format STANDARD 17 SOURCES
  ${backends} container.cpp file.cpp keys.cpp op.cpp ports.cpp program.cpp serialize.cpp tensor.cpp types.cpp
  ops/elementwise.cpp ops/indexing.cpp ops/layers.cpp ops/movement.cpp ops/recurrent.cpp ops/reductions.cpp
  ops/spatial.cpp
  ${generated}/model_generated.h)
target_include_directories(omforge_format SYSTEM PRIVATE ${generated} ${FLATBUFFERS_INCLUDE_DIR} ${ZSTD_INCLUDE_DIR})
target_link_libraries(omforge_format PRIVATE ${OMFORGE_FORMAT_LIBRARIES})

# Whichever of these a build leaves out is still compiled and checked.
add_library(omforge_absent_backends OBJECT compression_none.cpp crypto_none.cpp)
omforge_compile_options(omforge_absent_backends 17)
target_link_libraries(omforge_absent_backends PRIVATE omforge_format)
