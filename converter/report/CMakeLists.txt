omforge_sources(omforge_converter
  dot.cpp json.cpp markdown.cpp report.cpp summary.cpp)
