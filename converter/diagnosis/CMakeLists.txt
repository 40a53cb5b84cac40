omforge_sources(omforge_converter
  alternatives.cpp better_preprocessing.cpp symptoms.cpp unlabelled_evidence.cpp)
