omforge_sources(omforge_converter
  export.cpp formats.cpp mindspore_operators.cpp mindspore_writer.cpp onnx_export.cpp onnx_layers.cpp
  onnx_operators.cpp onnx_values.cpp onnx_writer.cpp)
