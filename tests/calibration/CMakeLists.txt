omforge_sources(tool_tests
  images_test.cpp samples_test.cpp statistics_test.cpp)
