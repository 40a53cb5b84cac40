omforge_sources(omforge_quantizer
  gate_step.cpp loss.cpp mixed_precision.cpp precision_steps.cpp range_steps.cpp recipe.cpp size_step.cpp trials.cpp
  sequence_steps.cpp weight_bits.cpp weight_steps.cpp)
