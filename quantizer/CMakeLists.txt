find_package(Eigen3 REQUIRED NO_MODULE)

omforge_component(omforge_quantizer STANDARD 20 SOURCES
  analysis.cpp apply.cpp bias_correction.cpp channel_classes.cpp compress.cpp constraints.cpp epsilons.cpp
  equalize.cpp fingerprint.cpp float_part.cpp gains.cpp groups.cpp guards.cpp layer_errors.cpp layer_noise.cpp
  lockstep_run.cpp logits.cpp offsets.cpp other_shapes.cpp patch_drawer.cpp per_token.cpp plan.cpp plan_file.cpp
  quantize.cpp rescue.cpp rounding.cpp sample_uses.cpp smoothing.cpp unseen_state.cpp weights.cpp)
foreach(folder fitting packing prune recipe sensitivity)
  add_subdirectory(${folder})
endforeach()
target_link_libraries(omforge_quantizer PUBLIC omforge_calibration PRIVATE Eigen3::Eigen)
