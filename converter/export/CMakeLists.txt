omforge_sources(omforge_converter
  export.cpp formats.cpp mindspore_operators.cpp mindspore_writer.cpp onnx_export.cpp onnx_layers.cpp
  onnx_operators.cpp onnx_values.cpp onnx_writer.cpp tflite_elementwise.cpp tflite_export.cpp tflite_layers.cpp
  tflite_movement.cpp tflite_reductions.cpp tflite_writer.cpp)
