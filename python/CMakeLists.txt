find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
omforge_sources(_native native/arrays.cpp native/job.cpp native/loaded_model.cpp native/module.cpp)
omforge_compile_options(_native 20)
target_link_libraries(_native PRIVATE omforge_cli nlohmann_json::nlohmann_json)
# PyTorch, ONNX and ONNX Runtime bring their own protobuf into the process, so nothing of ours may be seen there.
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

# Only a wheel installs these.
install(TARGETS _native omforge DESTINATION omforge COMPONENT wheel EXCLUDE_FROM_ALL)
