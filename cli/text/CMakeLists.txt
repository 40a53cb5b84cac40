omforge_sources(omforge_cli
  benchmark_text.cpp model_text.cpp prediction_text.cpp)
