# Debian's ONNX package needs FindProtobuf's targets; newer builds of protobuf bring their own.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)

# Newer packages put their targets in a namespace.
foreach(library onnx onnx_proto)
  if(NOT TARGET ${library})
    add_library(${library} INTERFACE IMPORTED)
    target_link_libraries(${library} INTERFACE ONNX::${library} protobuf::libprotobuf)
  endif()
endforeach()
