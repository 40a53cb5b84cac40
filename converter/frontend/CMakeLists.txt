add_subdirectory(onnx)
