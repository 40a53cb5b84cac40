find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

omforge_component(omforge_calibration STANDARD 20 SOURCES
  runner.cpp)
add_subdirectory(metrics)
add_subdirectory(samples)
add_subdirectory(statistics)
target_link_libraries(omforge_calibration PUBLIC omforge_optimizer PRIVATE JPEG::JPEG PNG::PNG PkgConfig::ZIP)
