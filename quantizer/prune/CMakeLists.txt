omforge_sources(omforge_quantizer
  allocation.cpp channel_groups.cpp pruner.cpp ranking.cpp refit.cpp remove_channels.cpp substitution.cpp)
