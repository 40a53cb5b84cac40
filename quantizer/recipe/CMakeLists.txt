omforge_sources(omforge_quantizer
  gate_step.cpp loss.cpp mixed_precision.cpp precision_steps.cpp range_steps.cpp recipe.cpp sequence_steps.cpp
  size_step.cpp trials.cpp verdicts.cpp weight_bits.cpp weight_steps.cpp)
