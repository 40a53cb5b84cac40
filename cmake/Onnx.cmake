# Debian's ONNX package needs FindProtobuf's targets; newer builds of protobuf bring their own.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()

if(OMFORGE_ONNX_SCHEMA)
  # The converter needs nothing of ONNX's library but the classes that protoc makes from its schema.
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/schema)
  file(READ ${OMFORGE_ONNX_SCHEMA} schema)
  string(REPLACE "option optimize_for = LITE_RUNTIME;" "" schema "${schema}") # It needs reflection.
  file(CONFIGURE OUTPUT ${folder}/onnx/onnx-ml.proto CONTENT "@schema@" @ONLY)
  file(CONFIGURE OUTPUT ${folder}/onnx/onnx_pb.h CONTENT "#include <onnx/onnx-ml.pb.h>\n")
  add_custom_command(OUTPUT ${folder}/onnx/onnx-ml.pb.cc ${folder}/onnx/onnx-ml.pb.h
    COMMAND protobuf::protoc -I ${folder} --cpp_out ${folder} onnx/onnx-ml.proto DEPENDS ${folder}/onnx/onnx-ml.proto)
  add_library(onnx_proto STATIC ${folder}/onnx/onnx-ml.pb.cc)
  target_include_directories(onnx_proto SYSTEM PUBLIC ${folder})
  target_link_libraries(onnx_proto PUBLIC protobuf::libprotobuf)
  return()
endif()

find_package(ONNX REQUIRED)

# Newer packages put their targets in a namespace.
foreach(library onnx onnx_proto)
  if(NOT TARGET ${library})
    add_library(${library} INTERFACE IMPORTED)
    target_link_libraries(${library} INTERFACE ONNX::${library} protobuf::libprotobuf)
  endif()
endforeach()
