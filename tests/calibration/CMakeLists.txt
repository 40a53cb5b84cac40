omforge_sources(tool_tests
  evaluator_test.cpp images_test.cpp samples_test.cpp statistics_test.cpp)
