omforge_sources(omforge_converter
  export.cpp mindspore_operators.cpp mindspore_writer.cpp onnx_layers.cpp onnx_operators.cpp onnx_values.cpp
  onnx_writer.cpp)
