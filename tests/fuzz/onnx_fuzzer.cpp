// From an ONNX file through import and the passes to a run.

#include "converter/frontend/load_model.h"
#include "fuzz/fuzzer.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"

void omf::test::fuzz(std::string_view input) {
  Graph graph = load_model(scratch_file("model.onnx", input)).graph;
  optimize(graph);
  exercise(lower(graph).program);
}
