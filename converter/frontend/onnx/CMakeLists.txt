omforge_sources(omforge_converter
  counted_rules.cpp element_types.cpp import.cpp inputs.cpp model_file.cpp node_order.cpp operator_page.cpp rules.cpp
  rules_activations.cpp rules_attention.cpp rules_control_flow.cpp rules_einsum.cpp rules_elementwise.cpp
  rules_fused.cpp rules_indexing.cpp rules_integer.cpp rules_layers.cpp rules_normalization.cpp rules_pools.cpp
  rules_qlinear.cpp rules_quantization.cpp rules_recurrent.cpp rules_reductions.cpp rules_resampling.cpp
  rules_selection.cpp rules_sequences.cpp rules_shape.cpp rules_spectra.cpp source_node.cpp window_attributes.cpp
  ascend_form.cpp)
