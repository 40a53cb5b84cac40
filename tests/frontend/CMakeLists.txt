omforge_sources(tool_tests
  control_flow_test.cpp counted_axes_test.cpp import_test.cpp lowerings_test.cpp onnx_suite_test.cpp operators_test.cpp
  quantized_models_test.cpp runtime_extensions_test.cpp)
