omforge_sources(omforge_quantizer
  bit_search.cpp compensated_packing.cpp group_rounding.cpp packing.cpp)
