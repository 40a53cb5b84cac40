omforge_sources(omforge_calibration
  agreement.cpp answer.cpp average_precision.cpp comparisons.cpp decode.cpp guess.cpp label_scorer.cpp layouts.cpp
  own_metric.cpp pair_scorer.cpp picture_scorers.cpp task.cpp task_metric.cpp)
