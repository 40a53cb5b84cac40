omforge_sources(omforge_calibration
  error_over_time.cpp
  evaluator.cpp fidelity.cpp intervals.cpp mean_loss.cpp metrics.cpp output_traits.cpp predictor.cpp spread.cpp)
