#pragma once

#include <functional>

#include "calibration/samples/samples.h"
#include "helpers/files.h"
#include "helpers/tensors.h"
#include "optimizer/builder.h"
#include "quantizer/quantize.h"

namespace omf::test {

std::vector<Tensor> run_graph(const Graph& graph, const std::vector<Tensor>& inputs,
                              std::vector<Partition> partitions = {});
std::vector<Tensor> random_inputs(const Graph& graph, Random& random);
/// The operators in order: "Transpose Conv2d Transpose".
std::string outline(const Graph& graph);

/// Builds a graph of NHWC layers with seeded weights.
class TestGraph : public Builder {
 public:
  TestGraph(Graph& graph, Random& random) : Builder(graph), random_(random) {}

  /// Names the nodes that follow.
  TestGraph& named(const std::string& name);
  ValueId noise(const Shape& shape, float low = -1, float high = 1) {
    return constant(random_.floats(shape, low, high));
  }
  /// Weights that keep the size of the values.
  Tensor weights(const Shape& shape);
  ValueId conv(ValueId x, int64_t outputs, int64_t size = 1, int64_t groups = 1, Activation activation = {});
  ValueId dense(ValueId x, int64_t outputs, Activation activation = {});
  void output(ValueId value) { graph_.outputs.push_back({cat("out", graph_.outputs.size()), value}); }

 private:
  Random& random_;
};

/// Sample files for a graph, which last as long as this does.
struct TestSamples {
  TestSamples(const Graph& graph, int count, const std::function<std::vector<Tensor>(int)>& make);

  TempFolder folder;
  SampleSet set;
};

struct Quantized {
  Quantization result;
  Graph graph;
};

Quantized quantize(const Graph& graph, const SampleSet& samples, const QuantizeOptions& options, int threads = 2);
/// The mean cosine of the worst output.
double cosine_on(const SampleSet& samples, const Graph& graph, const Graph& reference);

}  // namespace omf::test
