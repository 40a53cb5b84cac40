# Gives `target` the project's warnings and floating-point rules.
function(omforge_compile_options target standard)
  set_target_properties(${target} PROPERTIES CXX_STANDARD ${standard} CXX_STANDARD_REQUIRED ON)
  # Contraction into fused multiply-adds would make INT8 results depend on the CPU.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                                           -ffunction-sections -fdata-sections)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict) # It misfires inside std::string.
  endif()
  if(OMFORGE_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Adds files of the current folder, or of folders below it, to `target`. A unity build compiles each folder as one file.
function(omforge_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(folder ${source} DIRECTORY)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    target_sources(${target} PRIVATE ${source})
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Declares the current folder as a library. Its headers are reachable only through a link of their own, so including
# a component that a target does not depend on fails to compile. With PUBLIC_HEADERS, other targets reach only those.
function(omforge_component target)
  cmake_parse_arguments(ARG "" "STANDARD" "SOURCES;PUBLIC_HEADERS" ${ARGN})
  add_library(${target} STATIC)
  omforge_sources(${target} ${ARG_SOURCES})
  omforge_compile_options(${target} ${ARG_STANDARD})
  target_compile_options(${target} PRIVATE $<$<BOOL:${OMFORGE_FUZZ}>:-fsanitize=fuzzer-no-link>)

  # An app builds only the runtime, and may do so on Windows, where making a link takes a privilege.
  if(NOT OMFORGE_TOOLS)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
    return()
  endif()

  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  set(all_headers ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${all_headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${all_headers}/${folder} SYMBOLIC)
  if(NOT ARG_PUBLIC_HEADERS)
    target_include_directories(${target} PUBLIC ${all_headers})
    return()
  endif()

  set(public_headers ${CMAKE_CURRENT_BINARY_DIR}/public)
  foreach(header ${ARG_PUBLIC_HEADERS})
    get_filename_component(parent ${public_headers}/${folder}/${header} DIRECTORY)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${header} ${public_headers}/${folder}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PRIVATE ${all_headers} INTERFACE ${public_headers})
endfunction()

# For a component that directs the work and leaves the arithmetic to others: optimizing it fully would double the time
# that it takes to build, and gain nothing. Under the sanitizers, any optimizing takes longer than the tests run.
function(omforge_optimize_lightly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1> $<$<BOOL:${OMFORGE_FUZZ}>:-O0>)
endfunction()

# Makes the text of some files available to `target` as string literals, with commas between: #include "<name>.inc".
function(omforge_embed target name)
  set(literals "")
  foreach(file ${ARGN})
    file(READ ${file} text)
    string(APPEND literals "${separator}R\"embedded(${text})embedded\"")
    set(separator ",\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "@literals@\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()

# Generates "<name>_generated.h" for `target` from <name>.fbs. Further arguments go to flatc.
function(omforge_schema target schema)
  find_program(FLATC flatc REQUIRED)
  find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
  get_filename_component(name ${schema} NAME_WE)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  add_custom_command(
    OUTPUT ${folder}/${name}_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums ${ARGN} -o ${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema})
  target_sources(${target} PRIVATE ${folder}/${name}_generated.h)
  target_include_directories(${target} SYSTEM PRIVATE ${folder} ${FLATBUFFERS_INCLUDE_DIR})
endfunction()
