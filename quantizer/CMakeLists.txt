find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json 3 REQUIRED)

omforge_component(omforge_quantizer STANDARD 20 SOURCES
  analysis.cpp apply.cpp bias_correction.cpp channel_classes.cpp equalize.cpp judge.cpp layer_errors.cpp layer_noise.cpp mixed_precision.cpp
  plan_file.cpp quantize.cpp recipe.cpp rounding.cpp sites.cpp size_budget.cpp weights.cpp)
target_link_libraries(omforge_quantizer PUBLIC omforge_calibration PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)
