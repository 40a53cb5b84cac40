// Passes trust what operators say about themselves, so each answer is checked against what the kernel does.

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"

namespace omf::test {
namespace {

/// One node of a graph, to be run on operands of the test's choice.
class LoneNode {
 public:
  LoneNode(const Graph& graph, const Node& node, Random& random) : graph_(extract(graph, {&node}, {node.output()})) {
    for (const TensorType& type : graph_.input_types()) {
      inputs.push_back(type.is_real() ? random.floats(type.shape, 0.5F, 2) : Tensor::zeros(type));
    }
  }

  /// Whether operand 0 is a float input that no other operand shares.
  bool has_own_first_operand() const {
    const Node& node = graph_.nodes.front();
    const ValueId first = node.inputs.front();
    return graph_.type(first).is_real() && graph_.constant(first) == nullptr &&
           std::ranges::count(node.inputs, first) == 1;
  }

  Tensor run_with_first(const Tensor& first) const {
    std::vector<Tensor> changed = inputs;
    changed.front() = first;
    return run_graph(graph_, changed).front();
  }

  std::vector<Tensor> inputs;

 private:
  Graph graph_;
};

void for_each_random_node(const std::function<void(const Graph&, const Node&, const LoneNode&)>& check) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const Graph graph = random_graph(random, 12);
    for (const Node& node : graph.nodes) {
      INFO("seed " << seed << ", " << name_of(node.op));
      const LoneNode lone(graph, node, random);
      if (lone.has_own_first_operand()) check(graph, node, lone);
    }
  }
}

TEST_CASE("Along an axis that passes through, a change stays at its index", "[optimizer]") {
  int checked = 0;
  for_each_random_node([&](const Graph& graph, const Node& node, const LoneNode& lone) {
    const Tensor& input = lone.inputs.front();
    const Tensor before = lone.run_with_first(input);
    for (int64_t axis = 0; axis < before.type().rank(); ++axis) {
      const SourceAxis source = graph.source_axis(node, 0, axis);
      if (!source) continue;
      REQUIRE(input.shape()[*source] == before.shape()[axis]);

      const AxisSplit in(input.shape(), *source);
      std::vector<float> values = input.to_floats();
      for (int64_t at = 0; at < input.elements(); ++at) values[at] += at / in.inner % in.length == 0 ? 5 : 0;
      const std::vector<float> after = lone.run_with_first(Tensor::of_floats(input.shape(), values)).to_floats();

      const AxisSplit out(before.shape(), axis);
      const std::vector<float> unchanged = before.to_floats();
      int strays = 0;
      for (int64_t at = 0; at < before.elements(); ++at) {
        if (at / out.inner % out.length != 0 && after[at] != unchanged[at]) ++strays;
      }
      CHECK(strays == 0);
      ++checked;
    }
  });
  CHECK(checked > 300);
}

TEST_CASE("Scaling passes through an operator that copies or is homogeneous", "[optimizer]") {
  int checked = 0;
  for_each_random_node([&](const Graph& graph, const Node& node, const LoneNode& lone) {
    if (graph.value_rule(node) == ValueRule::kComputed || node.inputs.size() > 1) return;
    const auto times_four = [](const Tensor& tensor) {
      std::vector<float> values = tensor.to_floats();
      for (float& value : values) value *= 4;
      return Tensor::of_floats(tensor.shape(), values);
    };
    CHECK_CLOSE(lone.run_with_first(times_four(lone.inputs.front())),
                times_four(lone.run_with_first(lone.inputs.front())));
    ++checked;
  });
  CHECK(checked > 50);
}

}  // namespace
}  // namespace omf::test
