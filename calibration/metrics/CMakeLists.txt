omforge_sources(omforge_calibration
  metrics.cpp)
