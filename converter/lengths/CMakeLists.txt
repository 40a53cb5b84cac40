omforge_sources(omforge_converter
  formula_search.cpp generalize.cpp probe_lengths.cpp ranged_import.cpp ranged_model.cpp reference.cpp
  shape_arithmetic.cpp unfold.cpp)
