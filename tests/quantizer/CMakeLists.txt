omforge_sources(tool_tests packing_test.cpp per_token_test.cpp prune_test.cpp)
omforge_sources(tool_tests
  diagnosis_test.cpp guards_test.cpp plan_file_test.cpp recipe_precision_test.cpp recipe_ranges_test.cpp
  recipe_test.cpp recipe_weights_test.cpp sensitivity_test.cpp)
