omforge_sources(tool_tests
  guards_test.cpp recipe_test.cpp)
