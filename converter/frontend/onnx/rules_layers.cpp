// Convolutions and matrix products.

#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/sampling.h"
#include "converter/frontend/onnx/rules.h"
#include "converter/frontend/onnx/window_attributes.h"

namespace omf {
namespace {

ValueId convolution(ImportBuilder& b, const SourceNode& node) {
  return lower_channels_first_convolution(b, read_convolution(node, node[1], node.optional(2)));
}

/// From ONNX's [I, O / groups, ...] to [O, I / groups, ...].
ValueId transposed_weights(ImportBuilder& b, ValueId weights, int64_t groups) {
  Shape shape = b.shape(weights);
  require(groups >= 1 && shape[0] % groups == 0, "the input channels do not divide into ", groups, " groups");
  const int64_t group_inputs = shape[0] / groups;
  const Term grouped = Term(b, weights).reshape({groups, group_inputs, shape[1], product(shape, 2)});
  shape[0] = groups * shape[1];
  shape[1] = group_inputs;
  const ValueId result = grouped.transpose({0, 2, 1, 3}).reshape(shape).id();
  b.pass_scales(weights, result);
  return result;
}

ValueId transposed_convolution(ImportBuilder& b, const SourceNode& node) {
  const DeclaredWindows declared = read_windows(node, kernel_of(node, node[1]));
  const size_t axes = declared.axes.size();
  const Shape appended = node.find<Shape>("output_padding").value_or(Shape(axes));
  const auto lengths = node.find<Shape>("output_shape");  // Some exporters put the batch and channels in front.
  require(appended.size() == axes && (!lengths || lengths->size() >= axes),
          "output_padding or output_shape has the wrong length");
  std::vector<Window> windows;
  for (size_t axis = 0; axis < axes; ++axis) {
    TransposedExtent extent{.appended = appended[axis]};
    if (lengths) extent.length = (*lengths)[lengths->size() - axes + axis];
    windows.push_back(transposed_window(declared.axes[axis], declared.padding, extent, b.shape(node[0])[2 + axis]));
  }
  const int64_t groups = node.integer("group", 1);
  return lower_channels_first_convolution(b, {.input = node[0],
                                              .weights = transposed_weights(b, node[1], groups),
                                              .bias = node.optional(2),
                                              .windows = windows,
                                              .groups = groups,
                                              .transposed = true});
}

ValueId deformable_convolution(ImportBuilder& b, const SourceNode& node) {
  enum Input : uint8_t { kWeights = 1, kOffsets, kBias, kMask };
  return lower_deformable_convolution(b, read_convolution(node, node[kWeights], node.optional(kBias)), node[kOffsets],
                                      node.optional(kMask), node.integer("offset_group", 1));
}

/// A depthwise 1-D convolution that looks only backwards, into what the last run left over.
Results causal_convolution(ImportBuilder& b, const SourceNode& node) {
  check_rank(b.type(node[0]), 3);
  const Shape& x = b.shape(node[0]);
  const int64_t memory = kernel_of(node, node[1])[0] - 1;
  const ValueId past = node.has(3) ? node[3] : b.broadcast(b.scalar(0), {x[0], x[1], memory});
  const ValueId whole = b.concat({past, node[0]}, 2);
  const ValueId sums = lower_standard(b, "Conv", {whole, node[1], node.optional(2)}, {{"group", x[1]}});
  const auto activation = node.choice<UnaryKind>(
      "activation", {{"none", UnaryKind::kIdentity}, {"silu", UnaryKind::kSilu}, {"swish", UnaryKind::kSilu}});
  return {{b.unary(activation, sums), b.slice(whole, 2, x[2], memory)}};
}

/// alpha * A * B + beta * C
ValueId gemm(ImportBuilder& b, const SourceNode& node) {
  const auto matrix = [&](size_t input, const char* is_transposed) {
    check_rank(b.type(node[input]), 2);
    return node.flag(is_transposed) ? b.transpose_weights(node[input], {1, 0}) : node[input];
  };
  const auto scaled = [&](ValueId x, float factor) {
    return factor == 1 ? x : b.binary(BinaryKind::kMul, x, b.scalar(factor));
  };
  const ValueId left = matrix(0, "transA");
  const ValueId right = matrix(1, "transB");
  const ValueId product = scaled(lower_matmul(b, left, right), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  if (beta == 0 || !node.has(2)) return product;
  return b.binary(BinaryKind::kAdd, product, scaled(node[2], beta));
}

ValueId matmul(ImportBuilder& b, const SourceNode& node) { return lower_matmul(b, node[0], node[1]); }

}  // namespace

ImportRules layer_rules() {
  constexpr const char* kConvolutionLimits = "Up to 3-D. Kernels that are computed at run time stay in float";
  return {
      {"CausalConvWithState", 4, causal_convolution},
      {"Conv", 3, convolution, kConvolutionLimits},
      {"ConvTranspose", 3, transposed_convolution, kConvolutionLimits},
      {"DeformConv", 5, deformable_convolution, "2-D"},
      {"Gemm", 3, gemm},
      {"MatMul", 2, matmul},
  };
}

}  // namespace omf
