omforge_sources(tool_tests support_test.cpp)
