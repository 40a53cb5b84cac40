omforge_sources(tool_tests
  fp16_test.cpp partition_test.cpp passes_test.cpp random_graph_test.cpp targets_test.cpp traits_test.cpp)
omforge_sources(tool_tests attention_test.cpp)
