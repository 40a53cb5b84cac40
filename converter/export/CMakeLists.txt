omforge_sources(omforge_converter
  ascend.cpp ascend_aipp.cpp export.cpp expressible.cpp formats.cpp mindspore_elementwise.cpp mindspore_export.cpp
  mindspore_layers.cpp mindspore_movement.cpp mindspore_reductions.cpp mindspore_writer.cpp notes.cpp onnx_export.cpp
  onnx_gears.cpp onnx_layers.cpp onnx_operators.cpp onnx_values.cpp onnx_writer.cpp steps.cpp tflite_elementwise.cpp
  tflite_export.cpp tflite_layers.cpp tflite_movement.cpp tflite_reductions.cpp tflite_writer.cpp)
