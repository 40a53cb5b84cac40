omforge_sources(omforge_converter
  answer_text.cpp benchmark_json.cpp dot.cpp drawing.cpp facts.cpp forms.cpp inspection_json.cpp json.cpp
  markdown.cpp phrases.cpp summary.cpp)
