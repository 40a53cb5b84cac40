// From a TFLite file through import and the passes to a run.

#include "converter/frontend/load_model.h"
#include "fuzz/fuzzer.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"

void omf::test::fuzz(std::string_view input) {
  Graph graph = load_model(scratch_file("model.tflite", input)).graph;
  // A pass that breaks the graph throws an InternalError. What may still be refused here is a size beyond the limits.
  optimize(graph);
  exercise(lower(graph).program);
}
