find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

omforge_component(omforge_calibration STANDARD 20 SOURCES
  cache.cpp cached_pass.cpp histogram.cpp image.cpp image_bmp.cpp image_jpeg.cpp image_png.cpp input_drift.cpp
  labels.cpp metrics.cpp npy.cpp npz.cpp outliers.cpp range_rules.cpp runner.cpp samples.cpp statistics.cpp workers.cpp)
target_link_libraries(omforge_calibration PUBLIC omforge_optimizer PRIVATE JPEG::JPEG PNG::PNG PkgConfig::ZIP)
