omforge_sources(tool_tests
  cache_test.cpp executor_test.cpp jobs_test.cpp)
