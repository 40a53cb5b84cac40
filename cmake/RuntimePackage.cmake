# libomforge_runtime, shared and static, with its CMake package and pkg-config file. Expects `runtime_objects`.
include(CMakePackageConfigHelpers)

add_library(omforge_runtime SHARED ${runtime_objects})
add_library(omforge_runtime_static STATIC ${runtime_objects})
set_target_properties(omforge_runtime PROPERTIES EXPORT_NAME runtime LINKER_LANGUAGE CXX)
if(NOT OHOS) # Versioned names are symbolic links, which a build on Windows may not make.
  set_target_properties(omforge_runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
set_target_properties(omforge_runtime_static PROPERTIES
  EXPORT_NAME runtime_static OUTPUT_NAME omforge_runtime LINKER_LANGUAGE CXX)
target_link_options(omforge_runtime PRIVATE
  LINKER:--gc-sections LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
add_library(omforge::runtime ALIAS omforge_runtime)
add_library(omforge::runtime_static ALIAS omforge_runtime_static)

set(private_names pthread ${CMAKE_DL_LIBS} $<$<BOOL:${OMFORGE_CRYPTO}>:crypto> $<$<BOOL:${OMFORGE_ZSTD}>:zstd> stdc++ m)
foreach(target omforge_runtime omforge_runtime_static)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE
    "$<BUILD_INTERFACE:Threads::Threads;${CMAKE_DL_LIBS};${OMFORGE_FORMAT_LIBRARIES}>" "$<INSTALL_INTERFACE:${private_names}>")
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/omforge)
install(TARGETS omforge_runtime omforge_runtime_static EXPORT omforge)
install(EXPORT omforge NAMESPACE omforge:: FILE omforgeConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(omforgeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/omforgeConfigVersion.cmake DESTINATION ${package_dir})
install(DIRECTORY include/omforge TYPE INCLUDE)

# Relative to the file itself, so that the installed tree can be moved.
file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(GENERATE OUTPUT omforge-runtime.pc CONTENT "Name: omforge-runtime
Description: Runs omforge containers
Version: ${PROJECT_VERSION}
Cflags: -I\${pcfiledir}/${include_from_pc}
Libs: -L\${pcfiledir}/.. -lomforge_runtime
Libs.private: -l$<JOIN:${private_names}, -l>
")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/omforge-runtime.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# For someone with a board: one file to copy there. It is built with or without the tools.
add_executable(omforge-bench ${PROJECT_SOURCE_DIR}/bench/omforge_bench.c)
set_target_properties(omforge-bench PROPERTIES C_STANDARD 99 LINKER_LANGUAGE CXX)
target_compile_options(omforge-bench PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${OMFORGE_WERROR}>:-Werror>)
target_link_libraries(omforge-bench PRIVATE omforge_runtime_static)
target_link_options(omforge-bench PRIVATE LINKER:--gc-sections)
install(TARGETS omforge-bench)
