omforge_sources(omforge_calibration
  evaluator.cpp mean_loss.cpp metrics.cpp predictor.cpp)
