# Debian's ONNX package needs FindProtobuf's targets; newer builds of protobuf bring their own.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)
