include(${PROJECT_SOURCE_DIR}/cmake/Onnx.cmake)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

omforge_component(omforge_converter STANDARD 20 SOURCES
  benchmark.cpp compare.cpp convert.cpp deploy.cpp evaluate.cpp inspect.cpp machine.cpp options.cpp port_options.cpp
  predict.cpp
  batch/baseline.cpp batch/batch.cpp batch/fingerprint.cpp batch/job.cpp batch/local_executor.cpp batch/process.cpp
  batch/slurm_executor.cpp batch/summaries.cpp batch/worker.cpp
  onnx/import.cpp onnx/inputs.cpp onnx/model_file.cpp onnx/node_order.cpp onnx/operator_page.cpp onnx/row_counts.cpp
  onnx/source_node.cpp
  onnx/rules.cpp onnx/rules_einsum.cpp onnx/rules_elementwise.cpp onnx/rules_indexing.cpp onnx/rules_layers.cpp
  onnx/rules_normalization.cpp onnx/rules_quantization.cpp onnx/rules_recurrent.cpp onnx/rules_reductions.cpp
  onnx/rules_resampling.cpp onnx/rules_shape.cpp
  export/export.cpp export/mindspore_operators.cpp export/mindspore_writer.cpp export/onnx_layers.cpp
  export/onnx_operators.cpp export/onnx_values.cpp export/onnx_writer.cpp
  report/dot.cpp report/json.cpp report/markdown.cpp report/report.cpp report/summary.cpp)
target_compile_definitions(omforge_converter PUBLIC OMFORGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(omforge_converter PUBLIC omforge_quantizer fmt::fmt PRIVATE onnx_proto nlohmann_json::nlohmann_json)
omforge_embed(omforge_converter page.html report/page.html)
omforge_schema(omforge_converter export/mindspore_lite.fbs --gen-object-api)
