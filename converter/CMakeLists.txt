include(${PROJECT_SOURCE_DIR}/cmake/Onnx.cmake)
find_package(nlohmann_json 3 REQUIRED)
find_package(pugixml REQUIRED)

omforge_component(omforge_converter STANDARD 20 SOURCES
  benchmark.cpp compare.cpp convert.cpp deploy.cpp file_checks.cpp inspect.cpp options.cpp predict.cpp
  timing.cpp)
omforge_optimize_lightly(omforge_converter)
add_subdirectory(batch)
add_subdirectory(diagnosis)
add_subdirectory(export)
add_subdirectory(frontend)
add_subdirectory(lengths)
add_subdirectory(postprocess)
add_subdirectory(report)
add_subdirectory(sound)
add_subdirectory(stages)
target_compile_definitions(omforge_converter PUBLIC OMFORGE_VERSION="${PROJECT_VERSION}")
# OpenSSL is for Base64, in which drawings hold their pictures.
target_link_libraries(omforge_converter PUBLIC omforge_quantizer omforge_network
  PRIVATE onnx_proto nlohmann_json::nlohmann_json OpenSSL::Crypto pugixml::pugixml)
omforge_embed(omforge_converter page.html report/page.html)
omforge_schema(omforge_converter export/mindspore_lite.fbs --gen-object-api)
omforge_schema(omforge_converter frontend/tflite/tflite.fbs)
