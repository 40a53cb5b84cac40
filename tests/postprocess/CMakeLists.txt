omforge_sources(tool_tests heads_test.cpp)
