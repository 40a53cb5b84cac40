omforge_sources(omforge_converter
  import.cpp inputs.cpp model_file.cpp node_order.cpp operator_page.cpp rules.cpp rules_einsum.cpp
  rules_elementwise.cpp rules_indexing.cpp rules_layers.cpp rules_normalization.cpp rules_quantization.cpp
  rules_recurrent.cpp rules_reductions.cpp rules_resampling.cpp rules_shape.cpp source_node.cpp)
