omforge_sources(omforge_converter
  assemble.cpp gates.cpp measure.cpp open_samples.cpp place.cpp plan.cpp ports.cpp prepare.cpp trace_layers.cpp)
