omforge_sources(omforge_quantizer
  adjoints.cpp backward_pass.cpp channel_loss.cpp graph_adjoint.cpp plan_losses.cpp probe.cpp profile.cpp
  range_search.cpp scale_search.cpp spatial_adjoints.cpp)
