set(backends crypto_$<IF:$<BOOL:${OMFORGE_CRYPTO}>,openssl,none>.cpp compression_$<IF:$<BOOL:${OMFORGE_ZSTD}>,zstd,none>.cpp)
omforge_component(omforge_format STANDARD 17 SOURCES
  ${backends} container.cpp file.cpp flat_op.cpp keys.cpp lengths.cpp op.cpp ports.cpp precisions.cpp program.cpp tensor.cpp types.cpp
  ops/elementwise.cpp ops/indexing.cpp ops/layers.cpp ops/movement.cpp ops/recurrent.cpp ops/reductions.cpp
  ops/attention.cpp bodies.cpp ops/control_flow.cpp ops/spatial.cpp
  sound.cpp
  schema/attributes.cpp schema/reader.cpp schema/version1.cpp schema/writer.cpp)
omforge_schema(omforge_format model.fbs --reflect-names)
omforge_schema(omforge_format schema/version1.fbs)
target_include_directories(omforge_format SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR})
target_link_libraries(omforge_format PRIVATE ${OMFORGE_FORMAT_LIBRARIES})

# Whichever of these a build leaves out is still compiled and checked.
add_library(omforge_absent_backends OBJECT compression_none.cpp crypto_none.cpp)
omforge_compile_options(omforge_absent_backends 17)
target_link_libraries(omforge_absent_backends PRIVATE omforge_format)
