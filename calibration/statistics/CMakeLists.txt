omforge_sources(omforge_calibration
  cached_pass.cpp histogram.cpp input_drift.cpp outliers.cpp range_rules.cpp statistics.cpp)
