omforge_sources(tool_tests
  import_test.cpp onnx_suite_test.cpp)
