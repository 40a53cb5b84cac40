find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(SOUND REQUIRED IMPORTED_TARGET sndfile>=1.1 soxr)
pkg_check_modules(TIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.5)
pkg_check_modules(WEBP REQUIRED IMPORTED_TARGET libwebp libwebpdemux)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

omforge_component(omforge_calibration STANDARD 20 SOURCES
  observations.cpp recorded_state.cpp runner.cpp)
add_subdirectory(labels)
add_subdirectory(metrics)
add_subdirectory(samples)
add_subdirectory(statistics)
add_subdirectory(tasks)
target_link_libraries(omforge_calibration PUBLIC omforge_optimizer
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::SOUND PkgConfig::TIFF PkgConfig::WEBP PkgConfig::ZIP)
