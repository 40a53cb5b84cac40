#include "helpers/graphs.h"

#include <algorithm>
#include <cmath>

#include "calibration/metrics/metrics.h"
#include "calibration/runner.h"
#include "calibration/samples/npz.h"
#include "quantizer/equalize.h"
#include "support/text.h"

namespace omf::test {

std::vector<Tensor> run_graph(const Graph& graph, const std::vector<Tensor>& inputs,
                              std::vector<Partition> partitions) {
  return GraphRunner(graph, 1, std::move(partitions)).run(inputs, 0);
}

std::vector<Tensor> random_inputs(const Graph& graph, Random& random) {
  std::vector<Tensor> inputs;
  for (const TensorType& type : graph.input_types()) inputs.push_back(random.floats(type.shape, -2, 2));
  return inputs;
}

std::string outline(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) names.emplace_back(name_of(node.op));
  return join(names, " ");
}

TestGraph& TestGraph::named(const std::string& name) {
  attribute_to({.name = name, .origins = {{name, "Test"}}});
  return *this;
}

Tensor TestGraph::weights(const Shape& shape) {
  const float reach = std::sqrt(4 / static_cast<float>(product(shape, 1)));
  return random_.floats(shape, -reach, reach);
}

ValueId TestGraph::conv(ValueId x, int64_t outputs, int64_t size, int64_t groups, Activation activation) {
  const Window window{size, 1, 1, size / 2, size / 2};
  return add(Conv2d{{{activation}, window, window, groups}},
             {x, constant(weights({outputs, size, size, type(x).channels() / groups})), noise({outputs}, -0.2F, 0.2F)});
}

ValueId TestGraph::dense(ValueId x, int64_t outputs, Activation activation) {
  return add(FullyConnected{{activation}},
             {x, constant(weights({outputs, type(x).channels()})), noise({outputs}, -0.2F, 0.2F)});
}

TestSamples::TestSamples(const Graph& graph, int count, const std::function<std::vector<Tensor>(int)>& make) {
  for (int sample = 0; sample < count; ++sample) {
    std::vector<std::pair<std::string, Tensor>> arrays;
    for (const Tensor& tensor : make(sample)) arrays.emplace_back(graph.inputs[arrays.size()].name, tensor);
    folder.write(cat(1000 + sample, ".npz"), to_npz(arrays));
  }
  set = SampleSet::open(folder.path(), {Signature::of(graph, graph.inputs)}, std::nullopt).front();
}

Quantized quantize(const Graph& graph, const SampleSet& samples, const QuantizeOptions& options, int threads) {
  const Workers workers{threads};
  const Quantization result =
      plan_quantization(graph, collect_statistics(graph, samples, workers), samples, options, workers);
  return {result, apply_plan(equalize(graph, result.plan.gains), result.plan)};
}

double cosine_on(const SampleSet& samples, const Graph& graph, const Graph& reference) {
  GraphRunner actual(graph, 1);
  GraphRunner expected(reference, 1);
  std::vector<double> sums(graph.outputs.size());
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> found = actual.run(samples, sample, 0);
    const std::vector<Tensor> wanted = expected.run(samples, sample, 0);
    for (size_t output = 0; output < sums.size(); ++output)
      sums[output] += difference(found[output], wanted[output]).cosine;
  }
  return std::ranges::min(sums) / static_cast<double>(samples.size());
}

}  // namespace omf::test
