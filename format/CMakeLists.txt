find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/model_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/model.fbs
  DEPENDS model.fbs)

omforge_component(omforge_format STANDARD 17 SOURCES
  container.cpp crypto_openssl.cpp file.cpp keys.cpp op.cpp program.cpp serialize.cpp tensor.cpp types.cpp
  ops/elementwise.cpp ops/indexing.cpp ops/layers.cpp ops/movement.cpp ops/recurrent.cpp ops/reductions.cpp
  ops/spatial.cpp
  ${generated}/model_generated.h)
target_include_directories(omforge_format SYSTEM PRIVATE ${generated} ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(omforge_format PRIVATE OpenSSL::Crypto PkgConfig::ZSTD)
