find_package(Catch2 REQUIRED)

# Tests include their helpers as "support/...".
add_library(omforge_test_support OBJECT
  support/allocations.cpp support/files.cpp support/main.cpp support/naive.cpp support/single_op.cpp
  support/single_op_program.cpp support/tensors.cpp)
omforge_compile_options(omforge_test_support 17)
target_include_directories(omforge_test_support PUBLIC .)
target_compile_definitions(omforge_test_support PRIVATE OMFORGE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(omforge_test_support PUBLIC
  omforge_runtime_core $<IF:$<TARGET_EXISTS:Catch2::Catch2WithMain>,Catch2::Catch2WithMain,Catch2::Catch2>)
# Optimizing Catch2's macros would take longer than the tests run.
target_compile_options(omforge_test_support PUBLIC -O1)

# Declares a test program, and one CTest test for each of the tags in it.
function(omforge_tests target)
  cmake_parse_arguments(ARG "" "STANDARD" "SOURCES;TAGS" ${ARGN})
  add_executable(${target} ${ARG_SOURCES})
  omforge_compile_options(${target} ${ARG_STANDARD})
  target_link_libraries(${target} PRIVATE omforge_test_support)
  foreach(tag ${ARG_TAGS})
    add_test(NAME ${tag} COMMAND ${target} [${tag}])
  endforeach()
endfunction()

# These need nothing but the runtime, so they are cross-compiled too.
omforge_tests(runtime_tests STANDARD 17 TAGS container compatibility kernels session api slots SOURCES
  api/frame_test.cpp api/model_test.cpp api/session_test.cpp api/slots_test.cpp
  format/compatibility_test.cpp format/container_test.cpp format/program_test.cpp
  runtime/elementwise_test.cpp runtime/layers_test.cpp runtime/movement_test.cpp runtime/reductions_test.cpp
  runtime/sampling_test.cpp runtime/session_test.cpp)

target_link_libraries(runtime_tests PRIVATE omforge_api)
target_link_options(runtime_tests PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=linkat,--wrap=rename)

if(NOT OMFORGE_TOOLS)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Onnx.cmake)
find_package(nlohmann_json 3 REQUIRED)
omforge_tests(tool_tests STANDARD 20 TAGS optimizer calibration quantizer import cli batch limits nnrt package SOURCES
  batch/cache_test.cpp batch/executor_test.cpp batch/jobs_test.cpp
  api/package_test.cpp nnrt/delegate_test.cpp
  support/command.cpp support/graphs.cpp support/onnx_text.cpp support/random_graph.cpp
  optimizer/passes_test.cpp optimizer/partition_test.cpp optimizer/random_graph_test.cpp optimizer/targets_test.cpp
  calibration/images_test.cpp calibration/samples_test.cpp calibration/statistics_test.cpp
  quantizer/guards_test.cpp quantizer/recipe_test.cpp
  converter/import_test.cpp converter/onnx_suite_test.cpp converter/report_test.cpp
  cli/convert_test.cpp cli/deploy_test.cpp cli/limits_test.cpp cli/protection_test.cpp cli/usage_test.cpp
  cli/vendor_test.cpp)
target_link_libraries(tool_tests PRIVATE omforge_cli onnx onnx_proto nlohmann_json::nlohmann_json)
target_compile_definitions(tool_tests PRIVATE
  OMFORGE_COMMAND="$<TARGET_FILE:omforge>" NNRT_STAND_IN="$<TARGET_FILE:neural_network_runtime>"
  CMAKE_COMMAND="${CMAKE_COMMAND}" OMFORGE_BUILD_DIR="${PROJECT_BINARY_DIR}"
  OMFORGE_LIBRARY_DIR="${CMAKE_INSTALL_LIBDIR}")

set_tests_properties(batch cli limits PROPERTIES COST 10) # The slow ones start first.

add_subdirectory(fuzz)

add_library(neural_network_runtime SHARED nnrt/stand_in_api.cpp nnrt/stand_in_operators.cpp)
omforge_compile_options(neural_network_runtime 17)
target_include_directories(neural_network_runtime PRIVATE .)
# As in NNRt itself, its opaque types are not those that the delegate declares.
target_compile_options(neural_network_runtime PRIVATE $<$<BOOL:${OMFORGE_FUZZ}>:-fno-sanitize=function>)
add_dependencies(tool_tests omforge neural_network_runtime)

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
