omforge_sources(omforge_converter
  axes.cpp import_builder.cpp layers.cpp pools.cpp reductions.cpp refusals.cpp resize.cpp windows.cpp)
