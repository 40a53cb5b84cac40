find_package(nlohmann_json 3 REQUIRED)

omforge_component(omforge_optimizer STANDARD 20 SOURCES
  bodies.cpp builder.cpp cost.cpp formula.cpp graph.cpp layer_edit.cpp legalize.cpp lower.cpp memory_plan.cpp optimize.cpp partition.cpp pattern.cpp
  placement.cpp polynomial.cpp ports.cpp rewriter.cpp row_counts.cpp soc.cpp soc_file.cpp storage.cpp
  integer_kernels.cpp masks.cpp spelled_out.cpp states.cpp
  fp16/digits.cpp fp16/guard.cpp fp16/tiny_values.cpp
  passes/fuse_attention.cpp
  passes/fuse_activations.cpp passes/fuse_layers.cpp passes/fuse_normalization.cpp passes/fuse_quantization.cpp
  passes/fuse_shuffles.cpp passes/merge_duplicates.cpp passes/simplify.cpp passes/sink_transposes.cpp)
target_link_libraries(omforge_optimizer PUBLIC omforge_runtime_core omforge_support PRIVATE nlohmann_json::nlohmann_json)
omforge_embed(omforge_optimizer socs
  socs/cpu.json socs/npu310.json socs/npu310p.json socs/npu910.json socs/kirin.json socs/nnrt.json)
