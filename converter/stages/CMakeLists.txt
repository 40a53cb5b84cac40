omforge_sources(omforge_converter
  assemble.cpp backend_use.cpp diagnose.cpp flattened_output.cpp gates.cpp loaded_container.cpp measure.cpp open_samples.cpp place.cpp
  plan.cpp ports.cpp prepare.cpp task.cpp thumbnails.cpp trace_layers.cpp
  device_outputs.cpp exported_model.cpp pack.cpp prune.cpp ranges.cpp remote_device.cpp saved_plan.cpp sum_levels.cpp)
