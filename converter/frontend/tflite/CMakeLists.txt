omforge_sources(omforge_converter
  entry.cpp import.cpp metadata.cpp model_file.cpp rules.cpp rules_detection.cpp rules_elementwise.cpp
  rules_indexing.cpp rules_layers.cpp rules_recurrent.cpp rules_reductions.cpp rules_shape.cpp rules_spectra.cpp
  source_operator.cpp sparse.cpp tensors.cpp variables.cpp walker.cpp)
# FlexBuffers would otherwise need FlatBuffers' library, to read numbers from text.
set_source_files_properties(rules_detection.cpp TARGET_DIRECTORY omforge_converter
  PROPERTIES COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
