find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

omforge_component(omforge_cli STANDARD 20 SOURCES
  batch_commands.cpp commands.cpp config.cpp container_commands.cpp conversion_flags.cpp deploy_commands.cpp flag.cpp job_list.cpp
  jobs_file.cpp key_flags.cpp manual.cpp model_commands.cpp parser.cpp terminal.cpp)
omforge_optimize_lightly(omforge_cli)
add_subdirectory(text)
add_subdirectory(vendor)
target_include_directories(omforge_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(omforge_cli PUBLIC omforge_converter PRIVATE nlohmann_json::nlohmann_json)

add_executable(omforge main.cpp)
omforge_compile_options(omforge 20)
target_link_libraries(omforge PRIVATE omforge_cli)
target_link_options(omforge PRIVATE LINKER:--gc-sections)
install(TARGETS omforge)

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET omforge POST_BUILD BYPRODUCTS omforge.1 omforge.bash
    COMMAND omforge manual > omforge.1 COMMAND omforge completion > omforge.bash)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/omforge.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/omforge.bash
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME omforge)
endif()
