omforge_sources(tool_tests
  evaluator_test.cpp fidelity_test.cpp images_test.cpp labels_test.cpp samples_test.cpp statistics_test.cpp
  tasks_test.cpp input_folders_test.cpp)
