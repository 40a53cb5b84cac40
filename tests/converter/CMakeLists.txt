omforge_sources(tool_tests
  drawing_test.cpp report_test.cpp)
