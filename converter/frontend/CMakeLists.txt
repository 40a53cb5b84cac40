omforge_sources(omforge_converter dimensions.cpp inputs.cpp load_model.cpp)
add_subdirectory(lowering)
add_subdirectory(onnx)
add_subdirectory(tflite)
