// What a chain of reshapes, transposes and slices does is found by running it on a tensor of element numbers.
// These operators only move elements, so that settles it for every input.

#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

constexpr size_t kLongestChain = 8;
constexpr int64_t kMostElements = 1 << 22;  // Keeps a trace quick.

bool rearranges(const Node* node) {
  return node != nullptr &&
         (node->as<Reshape>() != nullptr || node->as<Transpose>() != nullptr || node->as<Slice>() != nullptr);
}

/// For each element of the chain's result, the number of the input element it comes from. The last node is first.
Tensor trace(const std::vector<const Node*>& chain, const Shape& input) {
  Graph scratch;
  Builder builder(scratch);
  ValueId value = builder.constant(Tensor::of_ints(input, iota(product(input)), DType::kInt32));
  for (auto node = chain.rbegin(); node != chain.rend(); ++node) value = builder.add((*node)->op, {value});
  return *scratch.constant(value);
}

/// The indices for which a Gather along `axis` does the same, if there are any.
std::optional<Shape> as_gather(const Tensor& sources, const Shape& input, int64_t axis) {
  const AxisSplit from(input, axis);
  const auto* source = sources.data<int32_t>();
  Shape picks;
  for (int64_t index = 0; index < sources.shape()[axis]; ++index)
    picks.push_back(source[index * from.inner] / from.inner % from.length);
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    for (const int64_t pick : picks) {
      for (int64_t inner = 0; inner < from.inner; ++inner) {
        if (*source++ != (outer * from.length + pick) * from.inner + inner) return std::nullopt;
      }
    }
  }
  return picks;
}

ValueId fuse_shuffle(Rewriter& rw, const Node& root) {
  const Shape& result = rw.shape(root.output());
  if (root.as<Reshape>() == nullptr || result.size() != 4 || product(result) == 0) return kAbsent;
  std::vector<const Node*> chain{&root};
  while (chain.size() < kLongestChain && rearranges(rw.producer(chain.back()->inputs[0]))) {
    chain.push_back(rw.producer(chain.back()->inputs[0]));
    const ValueId source = chain.back()->inputs[0];
    const Shape& input = rw.shape(source);
    if (input.size() != result.size() || product(input) > kMostElements) continue;
    for (const int64_t axis : {1, 3}) {  // The channels of NCHW and of NHWC.
      Shape gathered = input;
      gathered[axis] = result[axis];
      const auto picks = gathered == result ? as_gather(trace(chain, input), input, axis) : std::nullopt;
      if (!picks) continue;
      for (const Node* node : chain) rw.absorb(*node);
      return *picks == iota(input[axis]) ? source : rw.add(Gather{{axis}}, {source, rw.ints(*picks)});
    }
  }
  return kAbsent;
}

}  // namespace

bool fuse_shuffles(Graph& graph) { return rewrite(graph, fuse_shuffle); }

}  // namespace omf::passes
