omforge_sources(tool_tests
  report_test.cpp)
