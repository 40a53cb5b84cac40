# A program of its own, since it writes its models with the converter's generated schema.
omforge_tests(tflite_tests STANDARD 20 TAGS tflite SOURCES
  ../helpers/command.cpp damage_test.cpp import_test.cpp model_builder.cpp state_test.cpp)
target_include_directories(tflite_tests SYSTEM PRIVATE
  ${PROJECT_BINARY_DIR}/converter/generated ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(tflite_tests PRIVATE omforge_cli nlohmann_json::nlohmann_json)
# FlexBuffers would otherwise need FlatBuffers' library.
target_compile_definitions(tflite_tests PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
