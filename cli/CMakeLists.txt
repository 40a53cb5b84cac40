find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

omforge_component(omforge_cli STANDARD 20 SOURCES commands.cpp config.cpp key_flags.cpp terminal.cpp
  vendor/aipp.cpp vendor/atc.cpp vendor/converter_lite.cpp vendor/settings.cpp)
target_include_directories(omforge_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(omforge_cli PUBLIC omforge_converter PRIVATE nlohmann_json::nlohmann_json)

add_executable(omforge main.cpp)
omforge_compile_options(omforge 20)
target_link_libraries(omforge PRIVATE omforge_cli)
target_link_options(omforge PRIVATE LINKER:--gc-sections)
install(TARGETS omforge)
