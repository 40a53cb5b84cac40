omforge_sources(omforge_converter
  attention.cpp axes.cpp channels_first.cpp counts.cpp import_builder.cpp integer_products.cpp layers.cpp
  linear_form.cpp patches.cpp pools.cpp reductions.cpp refusals.cpp resize.cpp sampling.cpp spectra.cpp term.cpp
  unrolled_cell.cpp weight_blocks.cpp windows.cpp
  branches.cpp loop_body.cpp loops.cpp outline.cpp settings.cpp shared_weights.cpp)
