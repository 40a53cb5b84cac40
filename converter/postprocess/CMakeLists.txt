omforge_sources(omforge_converter class_heads.cpp detector_heads.cpp head.cpp head_builder.cpp head_spec.cpp)
