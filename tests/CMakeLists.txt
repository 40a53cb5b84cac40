find_package(Catch2 REQUIRED)

# Tests include their helpers as "helpers/...".
add_library(omforge_test_helpers OBJECT
  helpers/allocations.cpp helpers/files.cpp helpers/main.cpp helpers/naive.cpp helpers/single_op.cpp
  helpers/single_op_program.cpp helpers/tensors.cpp)
omforge_compile_options(omforge_test_helpers 17)
target_include_directories(omforge_test_helpers PUBLIC .)
target_compile_definitions(omforge_test_helpers PRIVATE OMFORGE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(omforge_test_helpers PUBLIC
  omforge_runtime_core $<IF:$<TARGET_EXISTS:Catch2::Catch2WithMain>,Catch2::Catch2WithMain,Catch2::Catch2>)
# Optimizing Catch2's macros further would take longer than the tests run.
target_compile_options(omforge_test_helpers PRIVATE -O1)

# Declares a test program, and one CTest test for each of the tags in it.
function(omforge_tests target)
  cmake_parse_arguments(ARG "" "STANDARD" "SOURCES;TAGS" ${ARGN})
  add_executable(${target})
  omforge_sources(${target} ${ARG_SOURCES})
  omforge_compile_options(${target} ${ARG_STANDARD})
  target_compile_options(${target} PRIVATE -O1)
  target_link_libraries(${target} PRIVATE omforge_test_helpers)
  foreach(tag ${ARG_TAGS})
    add_test(NAME ${tag} COMMAND ${target} [${tag}])
  endforeach()
endfunction()

# These need nothing but the runtime, so they are cross-compiled too.
omforge_tests(runtime_tests STANDARD 17 TAGS container compatibility kernels session api slots SOURCES
  api/frame_test.cpp api/model_test.cpp api/session_test.cpp api/slots_test.cpp api/stream_test.cpp
  api/framing_test.cpp api/lengths_test.cpp api/pipeline_test.cpp api/power_test.cpp
  format/compatibility_test.cpp format/container_test.cpp format/file_test.cpp format/program_test.cpp
  runtime/control_flow_test.cpp
  runtime/elementwise_test.cpp runtime/layers_test.cpp runtime/movement_test.cpp runtime/reductions_test.cpp
  runtime/sampling_test.cpp runtime/session_test.cpp
  runtime/attention_test.cpp runtime/half_arithmetic_test.cpp runtime/packed_weights_test.cpp)

target_include_directories(runtime_tests SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(runtime_tests PRIVATE omforge_api)
target_link_options(runtime_tests PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=linkat,--wrap=rename)

if(OMFORGE_NETWORK)
  omforge_tests(network_tests STANDARD 17 TAGS network SOURCES network/offload_test.cpp network/server_test.cpp)
  target_compile_options(network_tests PRIVATE -O0)
  target_link_libraries(network_tests PRIVATE omforge_api omforge_offload_api)
endif()

if(NOT OMFORGE_TOOLS)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Onnx.cmake)
find_package(nlohmann_json 3 REQUIRED)
pkg_check_modules(SNDFILE REQUIRED IMPORTED_TARGET sndfile)
omforge_tests(tool_tests STANDARD 20 TAGS optimizer calibration quantizer diagnosis import cli batch limits nnrt package
  postprocess streams lengths SOURCES
  api/package_test.cpp nnrt/backend_test.cpp nnrt/share_test.cpp
  helpers/command.cpp helpers/graphs.cpp helpers/onnx_text.cpp helpers/random_graph.cpp)
foreach(folder batch calibration cli converter frontend optimizer postprocess quantizer support)
  add_subdirectory(${folder})
endforeach()
# These only call the product, so building them would take far longer than running them.
target_compile_options(tool_tests PRIVATE -O0 $<$<BOOL:${OMFORGE_FUZZ}>:-fno-sanitize=undefined>)
target_link_libraries(tool_tests PRIVATE omforge_cli onnx onnx_proto nlohmann_json::nlohmann_json PkgConfig::SNDFILE)
target_include_directories(tool_tests PRIVATE ${PROJECT_SOURCE_DIR}/runtime-lite/include)
target_compile_definitions(tool_tests PRIVATE
  OMFORGE_COMMAND="$<TARGET_FILE:omforge>" NNRT_STAND_IN="$<TARGET_FILE:neural_network_runtime>"
  CMAKE_COMMAND="${CMAKE_COMMAND}" OMFORGE_BUILD_DIR="${PROJECT_BINARY_DIR}"
  OMFORGE_LIBRARY_DIR="${CMAKE_INSTALL_LIBDIR}")

set_tests_properties(batch cli limits PROPERTIES COST 10) # The slow ones start first.

add_subdirectory(fuzz)
add_subdirectory(tflite)

add_library(neural_network_runtime SHARED nnrt/stand_in_api.cpp nnrt/stand_in_operators.cpp)
omforge_compile_options(neural_network_runtime 17)
target_include_directories(neural_network_runtime PRIVATE .)
# As in NNRt itself, its opaque types are not those that the backend declares.
target_compile_options(neural_network_runtime PRIVATE $<$<BOOL:${OMFORGE_FUZZ}>:-fno-sanitize=function>)
add_dependencies(tool_tests omforge omforge-bench neural_network_runtime)

# Declares a test that needs something which not every machine has. CTest lists it as not run where that is missing.
function(omforge_optional_test tag variable found)
  add_test(NAME ${tag} COMMAND tool_tests [${tag}])
  set_tests_properties(${tag} PROPERTIES ENVIRONMENT ${variable}=${found} DISABLED $<NOT:$<BOOL:${found}>>)
endfunction()

find_path(ONNX_TEST_DATA node/test_abs/model.onnx PATH_SUFFIXES share/libonnx-testdata/data)
omforge_optional_test(onnx_suite ONNX_TEST_DATA ${ONNX_TEST_DATA})
find_program(NODE node)
omforge_optional_test(node NODE $<IF:$<TARGET_EXISTS:omforge_napi>,${NODE},NOTFOUND>)
find_program(CHROMIUM NAMES chromium google-chrome)
omforge_optional_test(browser CHROMIUM ${CHROMIUM})

find_library(OPENCL_LOADER libOpenCL.so.1)
find_file(POCL_DRIVER pocl.icd PATHS /etc/OpenCL/vendors)
if(OMFORGE_OPENCL AND OPENCL_LOADER)
  add_library(faulty_opencl SHARED opencl/faulty_driver.cpp)
  omforge_compile_options(faulty_opencl 17)
  set_target_properties(faulty_opencl PROPERTIES OUTPUT_NAME OpenCL)
  target_include_directories(faulty_opencl PRIVATE . ${OPENCL_INCLUDE_DIR})
  target_link_libraries(faulty_opencl PRIVATE -Wl,--no-as-needed ${OPENCL_LOADER} ${CMAKE_DL_LIBS})
  omforge_sources(tool_tests opencl/opencl_test.cpp)
  target_compile_definitions(tool_tests PRIVATE FAULTY_OPENCL_DRIVER="$<TARGET_FILE:faulty_opencl>")
  add_dependencies(tool_tests faulty_opencl)
else()
  set(POCL_DRIVER NOTFOUND)
endif()
omforge_optional_test(opencl POCL_DRIVER ${POCL_DRIVER})
set_tests_properties(opencl PROPERTIES COST 10)
