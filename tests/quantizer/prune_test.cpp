#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "quantizer/prune/pruner.h"
#include "quantizer/prune/remove_channels.h"

namespace omf::test {
namespace {

/// A stem, an inverted residual block with a squeeze-and-excitation gate, a concatenation, and a classifier.
Graph branching_network(int64_t side) {
  Random random(5);
  Graph graph;
  TestGraph b(graph, random);
  const auto pooled = [&](ValueId x) {
    const ValueId mean = b.add(Reduce{.kind = ReduceKind::kMean, .axes = {1, 2}}, {x});
    return b.reshape(mean, {1, b.type(x).channels()});
  };
  const ValueId input = b.input("x", {DType::kFloat32, {1, side, side, 3}});
  const ValueId stem = b.named("stem").conv(input, 12, 3, 1, Activation::relu());
  const ValueId expanded = b.named("expand").conv(stem, 16, 1, 1, Activation::relu());
  const ValueId filtered = b.named("depthwise").conv(expanded, 16, 3, 16, Activation::relu());
  const ValueId means = b.named("pool").add(Reduce{.kind = ReduceKind::kMean, .axes = {1, 2}}, {filtered});
  const ValueId squeezed = b.named("squeeze").conv(b.reshape(means, {1, 1, 1, 16}), 4, 1, 1, Activation::relu());
  const ValueId gate = b.named("excite").conv(squeezed, 16, 1, 1, {UnaryKind::kSilu});
  const ValueId gated = b.named("gate").binary(BinaryKind::kMul, filtered, gate);
  const ValueId scaled = b.named("scale").binary(BinaryKind::kMul, gated, b.noise({16}, 0.5F, 2));
  const ValueId projected = b.named("project").conv(scaled, 12);
  const ValueId sum = b.named("sum").binary(BinaryKind::kAdd, projected, stem);
  const ValueId side_branch = b.named("side").conv(sum, 8, 3, 1, Activation::relu());
  const ValueId joined = b.named("join").concat({input, sum, side_branch}, 3);
  const ValueId mixed = b.named("mix").conv(joined, 12, 1, 1, Activation::relu());
  b.named("average");
  const ValueId features = pooled(mixed);
  b.output(b.named("classify").dense(features, 10));
  return graph;
}

TestSamples noise_for(const Graph& graph, int count, uint32_t seed) {
  Random random(seed);
  return {graph, count, [&](int /*sample*/) { return random_inputs(graph, random); }};
}

std::vector<std::string> group_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const ChannelGroup& group : ChannelGroups::of(graph).groups) names.push_back(group.name);
  std::ranges::sort(names);
  return names;
}

double products_of(const Graph& graph) {
  int64_t total = 0;
  for (const Node& node : graph.nodes) total += graph.multiply_accumulates(node);
  return static_cast<double>(total);
}

TEST_CASE("Residual sums, gates and depthwise layers tie channels into groups", "[quantizer]") {
  CHECK(group_names(branching_network(6)) == std::vector<std::string>{"expand", "mix", "side", "squeeze", "stem"});
}

TEST_CASE("Channels that something other than a dense layer mixes are not pruned", "[quantizer]") {
  Random random(6);
  Graph graph;
  TestGraph b(graph, random);
  const ValueId input = b.input("x", {DType::kFloat32, {1, 4, 4, 8}});
  const auto read = [&](ValueId x) { b.output(b.named("reader").conv(x, 2)); };
  read(b.add(Softmax{.axis = 3}, {b.named("before softmax").conv(input, 8)}));
  read(b.conv(b.named("before grouped").conv(input, 8), 8, 1, 2));
  read(b.binary(BinaryKind::kAdd, b.named("added to the input").conv(input, 8), input));
  read(b.slice(b.named("sliced").conv(input, 8), 3, 0, 4));
  read(b.reshape(b.named("folded").conv(input, 8), {1, 4, 2, 16}));
  const ValueId shown = b.named("an output").conv(input, 8);
  b.output(shown);
  read(shown);
  read(b.slice(b.named("cropped").conv(input, 8), 1, 1, 2));
  CHECK(group_names(graph) == std::vector<std::string>{"cropped"});
}

TEST_CASE("Removing channels is the same as giving them no weight in their readers", "[quantizer]") {
  const Graph graph = branching_network(6);
  const ChannelGroups groups = ChannelGroups::of(graph);
  Random random(7);
  ChannelSelection selection = groups.all_channels();
  Graph masked = graph;
  for (size_t index = 0; index < selection.size(); ++index) {
    std::erase_if(selection[index], [&](int64_t channel) { return channel != 1 && random.coin(); });
    const ChannelGroup& group = groups.groups[index];
    for (const GroupReading& reading : group.readings) {
      Value& weights = masked.values[masked.nodes[reading.node].inputs[Layer::kWeights]];
      const Lookup weight(weights.constant);
      weights.constant = tabulate(weights.type.shape, [&](const Shape& at) {
        const int64_t channel = at.back() - reading.first_channel;
        const bool is_removed =
            channel >= 0 && channel < group.channels && std::ranges::count(selection[index], channel) == 0;
        return is_removed ? 0 : weight(at);
      });
    }
  }
  const Graph smaller = remove_channels(graph, groups, selection);
  CHECK(products_of(smaller) < 0.6 * products_of(graph));
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  CHECK_CLOSE(run_graph(smaller, inputs).front(), run_graph(masked, inputs).front());
}

TEST_CASE("Channels that repeat others go first, and lose next to nothing", "[quantizer]") {
  // The 16 channels of the first layer are 8 twice over, so that half of all the work is spare.
  Random random(8);
  Graph graph;
  TestGraph b(graph, random);
  const Lookup distinct(b.weights({8, 24}));
  const Tensor doubled = tabulate({16, 24}, [&](const Shape& at) { return distinct({at[0] % 8, at[1]}); });
  const ValueId input = b.input("x", {DType::kFloat32, {64, 24}});
  const ValueId hidden = b.named("hidden").add(FullyConnected{{Activation::relu()}},
                                               {input, b.constant(doubled), b.floats(std::vector(16, 0.1F))});
  b.output(b.named("reader").dense(hidden, 8));
  const TestSamples samples = noise_for(graph, 12, 1);

  const Workers workers;
  Pruner pruner(graph, samples.set, workers);
  const KeptChannels kept{{"hidden", {0, 1, 2, 3, 12, 13, 14, 15}}};
  const TestSamples unseen = noise_for(graph, 4, 2);
  CHECK(cosine_on(unseen.set, pruner.prune(kept), graph) > 0.9999);
  CHECK(cosine_on(unseen.set, remove_channels(graph, ChannelGroups::of(graph), {kept.at("hidden")}), graph) < 0.95);
  CHECK(cosine_on(unseen.set, pruner.prune(pruner.choose(0.5)), graph) > 0.9999);

  CHECK_REFUSED(pruner.choose(0.8), "at most 75%");
  CHECK_REFUSED(pruner.prune({{"reader", {0}}}), "cannot be pruned");
  CHECK_REFUSED(pruner.prune({{"hidden", {3, 16}}}), "ascending numbers below 16");
  CHECK_REFUSED(pruner.prune({{"hidden", {}}}), "one or more");
}

TEST_CASE("Pruning reaches its share, whatever the threads and the input shape", "[quantizer]") {
  const Graph graph = branching_network(6);
  const TestSamples samples = noise_for(graph, 24, 1);
  const Workers one;
  Pruner pruner(graph, samples.set, one);
  const KeptChannels kept = pruner.choose(0.3);
  const Graph pruned = pruner.prune(kept);
  CHECK(products_of(pruned) / products_of(graph) == Approx(0.65).margin(0.05));
  CHECK(cosine_on(noise_for(graph, 8, 2).set, pruned, graph) > 0.99);

  const Workers three{.threads = 3};
  Pruner threaded(graph, samples.set, three);
  Random random(9);
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  CHECK_CLOSE(run_graph(threaded.prune(threaded.choose(0.3)), inputs).front(), run_graph(pruned, inputs).front(), 0);

  const Graph larger = branching_network(8);
  CHECK(cosine_on(noise_for(larger, 8, 3).set, prune_alike(larger, kept, pruned), larger) > 0.99);
}

}  // namespace
}  // namespace omf::test
