omforge_sources(omforge_quantizer
  linear_algebra.cpp moments.cpp patch_rows.cpp weight_trials.cpp)
