omforge_sources(omforge_converter
  benchmark_json.cpp dot.cpp facts.cpp forms.cpp json.cpp markdown.cpp phrases.cpp summary.cpp)
