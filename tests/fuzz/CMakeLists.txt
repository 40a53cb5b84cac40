# Without OMFORGE_FUZZ the targets are there for editors and linters.
add_library(omforge_fuzz_support OBJECT EXCLUDE_FROM_ALL fuzzer.cpp
  ../helpers/allocations.cpp ../helpers/files.cpp ../helpers/single_op_program.cpp)
omforge_compile_options(omforge_fuzz_support 20)
target_include_directories(omforge_fuzz_support PUBLIC ..)
target_compile_definitions(omforge_fuzz_support PRIVATE OMFORGE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(omforge_fuzz_support PUBLIC omforge_cli)

foreach(name arrays config container labels onnx picture request tflite)
  if(OMFORGE_FUZZ)
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  endif()
  omforge_compile_options(${name}_fuzzer 20)
  target_link_libraries(${name}_fuzzer PRIVATE omforge_fuzz_support)
endforeach()
