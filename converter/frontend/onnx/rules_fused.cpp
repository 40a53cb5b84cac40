// What ONNX Runtime's optimizer fuses, taken apart again. Our own passes then fuse it for our kernels.

#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using N = const SourceNode&;

/// `x` plus an input that may be left out.
Term plus_input(Term x, N node, size_t input) { return node.has(input) ? x + Term(x.builder(), node[input]) : x; }

Term fused_convolution(ImportBuilder& b, N node) {
  const auto convolve = [&](ValueId x) { return lower_as(b, node, "Conv", {x, node[1], node.optional(2)}); };
  const Term sums = plus_input({b, in_channels_first(b, node[0], node.op_type == "NhwcFusedConv", convolve)}, node, 3);
  const std::string name = node.text("activation", "");
  const auto parameters = node.find<std::vector<float>>("activation_params").value_or(std::vector<float>{});
  if (name.empty()) return sums;
  if (name == "Clip") {
    require(parameters.size() == 2, "Clip needs two activation_params");
    return {b, b.unary(UnaryKind::kClip, sums.id(), parameters[0], parameters[1])};
  }
  std::span<const float> in_order(parameters);
  return named_activation(b, name, in_order, in_order)(sums);
}

/// Its weights have their channels last too.
ValueId channels_last_convolution(ImportBuilder& b, N node) {
  return in_channels_first(b, node[0], true, [&](ValueId x) {
    return lower_as(b, node, "Conv",
                    {x, b.transpose_weights(node[1], channels_to_front(b.rank(node[1]))), node.optional(2)});
  });
}

ValueId channels_last_max_pool(ImportBuilder& b, N node) {
  return in_channels_first(b, node[0], true, [&](ValueId x) { return lower_as(b, node, "MaxPool", {x}); });
}

Term fused_gemm(ImportBuilder& b, N node) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (const auto value = node.find<float>(name)) parameters.push_back(*value);
  }
  std::span<const float> in_order(parameters);
  const Term sums(b, lower_as(b, node, "Gemm", node.inputs));
  return named_activation(b, node.required<std::string>("activation"), in_order, in_order)(sums);
}

Term fused_matmul(ImportBuilder& b, N node) {
  const auto operand = [&](size_t input, const std::string& letter) {
    const bool rows_come_first = node.flag("transBatch" + letter);
    const bool is_transposed = node.flag("trans" + letter);
    Shape order = iota(b.rank(node[input]));
    if (order.size() < 2) return node[input];
    if (rows_come_first) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (is_transposed) std::swap(order.back(), order[order.size() - 2]);
    return b.transpose_weights(node[input], order);
  };
  const ValueId left = operand(0, "A");
  return Term(b, lower_matmul(b, left, operand(1, "B"))) * node.real("alpha", 1);
}

ImportRule biased_activation(const char* op_type, UnaryKind kind) {
  return {op_type, 2, [kind](Builder& b, N node) { return plus_input({b, node[0]}, node, 1).apply(kind); }};
}

Term matmul_and_gelu(ImportBuilder& b, N node) {
  return plus_input({b, lower_matmul(b, node[0], node[1])}, node, 2).apply(UnaryKind::kGeluTanh);
}

/// The second half of the features gates the first.
Term gated_gelu(Builder& b, N node) {
  check_rank(b.type(node[0]), 3);
  const Term both = plus_input({b, node[0]}, node, 1);
  const int64_t half = both.shape()[2] / 2;
  return both.slice(2, 0, half) * both.slice(2, half, half).apply(UnaryKind::kGelu);
}

/// GroupNorm, and SkipGroupNorm, which first adds a second tensor and a bias. Both may end in a SiLU.
Results fused_group_normalization(ImportBuilder& b, N node) {
  enum Input : uint8_t { kInput, kGain, kShift, kSkip, kBias };
  check_rank(b.type(node[kInput]), 4);
  const bool channels_last = node.flag("channels_last", true);
  Term sum(b, node[kInput]);
  for (const Input input : {kSkip, kBias}) {
    if (!node.has(input)) continue;
    const Term addend(b, node[input]);
    const int64_t channels = b.type(node[input]).channels();
    const int64_t batch = input == kSkip ? product(addend.shape()) / std::max<int64_t>(channels, 1) : 1;
    const Shape per_channel = channels_last ? Shape{batch, 1, 1, channels} : Shape{batch, channels, 1, 1};
    sum = sum + (b.rank(node[input]) == 4 ? addend : addend.reshape(per_channel));
  }
  const ValueId normalized = in_channels_first(b, sum.id(), channels_last, [&](ValueId x) {
    return lower_standard(b, "GroupNormalization", {x, node[kGain], node[kShift]},
                          {{"num_groups", node.required<int64_t>("groups")}, {"epsilon", node.real("epsilon", 1e-5F)}});
  });
  return {{node.flag("activation") ? lower_standard(b, "Swish", {normalized}) : normalized, sum.id()}};
}

ValueId quick_gelu(ImportBuilder& b, N node) {
  return lower_standard(b, "Swish", {node[0]}, {{"alpha", node.real("alpha", 1.702F)}});
}

/// The default of the normalizations below, which is BERT's.
constexpr float kBertEpsilon = 1e-12F;

Results skip_normalization(ImportBuilder& b, N node) {
  const bool is_simplified = node.op_type == "SkipSimplifiedLayerNormalization";
  const Term sum = plus_input(Term(b, node[0]) + Term(b, node[1]), node, is_simplified ? 3 : 4);
  const ValueId normalized = lower_standard(b, is_simplified ? "RMSNormalization" : "LayerNormalization",
                                            {sum.id(), node[2], is_simplified ? kAbsent : node.optional(3)},
                                            {{"epsilon", node.real("epsilon", kBertEpsilon)}});
  return {{normalized, kAbsent, kAbsent, sum.id()}};
}

/// BERT's embeddings of words, positions and segments. It also gives the number of tokens that the mask keeps.
Results embed_and_normalize(ImportBuilder& b, N node) {
  enum Input : uint8_t {
    kWords,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kGain,
    kShift,
    kMask,
    kPositions
  };
  node.ignore("mask_index_type");
  check_rank(b.type(node[kWords]), 2);
  const Shape& tokens = b.shape(node[kWords]);
  const auto look_up = [&](Input table, ValueId ids) {
    return Term(b, lower_standard(b, "Gather", {node[table], ids}));
  };
  Term sum = look_up(kWordTable, node[kWords]);
  sum = sum + look_up(kPositionTable, node.has(kPositions) ? node[kPositions] : b.ints(iota(tokens[1])));
  if (node.has(kSegments)) sum = sum + look_up(kSegmentTable, node[kSegments]);
  const ValueId normalized = lower_standard(b, "LayerNormalization", {sum.id(), node[kGain], node[kShift]},
                                            {{"epsilon", node.real("epsilon", kBertEpsilon)}});
  const ValueId kept = node.has(kMask) ? b.reshape(lower_reduce(b, ReduceKind::kSum, node[kMask], {1}), {tokens[0]})
                                       : b.broadcast(b.scalar(0, DType::kInt32), {tokens[0]});
  return {{normalized, kept, sum.id()}};
}

/// The same from quantized tables. Their five scales follow the mask, and then their five zero points.
Results embed_quantized_and_normalize(ImportBuilder& b, N node) {
  constexpr size_t kFirstTable = 2;
  constexpr size_t kTables = 5;
  constexpr size_t kFirstScale = kFirstTable + kTables + 1;
  SourceNode real = node;
  real.inputs.resize(kFirstScale, kAbsent);
  for (size_t table = 0; table < kTables; ++table) {
    ValueId& values = real.inputs[kFirstTable + table];
    if (values != kAbsent) {
      values = lower_standard(
          b, "DequantizeLinear",
          {node[kFirstTable + table], node[kFirstScale + table], node.optional(kFirstScale + kTables + table)});
    }
  }
  return embed_and_normalize(b, real);
}

}  // namespace

ImportRules fused_rules() {
  return {
      biased_activation("com.microsoft.BiasGelu", UnaryKind::kGelu),
      biased_activation("com.microsoft.FastGelu", UnaryKind::kGeluTanh),
      biased_activation("com.microsoft.Gelu", UnaryKind::kGelu),
      {"com.microsoft.EmbedLayerNormalization", 9, embed_and_normalize},
      {"com.microsoft.FusedConv", 4, fused_convolution},
      {"com.microsoft.FusedGemm", 3, fused_gemm},
      {"com.microsoft.FusedMatMul", 2, fused_matmul},
      {"com.microsoft.BiasAdd", 3,
       [](Builder& b, N node) {
         return plus_input({b, node[0]}, node, 1) + Term(b, node[2]);
       }},
      {"com.microsoft.BiasSplitGelu", 2, gated_gelu},
      {"com.microsoft.GemmFastGelu", 3, matmul_and_gelu},
      {"com.microsoft.GroupNorm", 3, fused_group_normalization},
      {"com.microsoft.NhwcConv", 3, channels_last_convolution},
      {"com.microsoft.NhwcFusedConv", 4, fused_convolution},
      {"com.microsoft.NhwcMaxPool", 1, channels_last_max_pool},
      {"com.microsoft.QEmbedLayerNormalization", 18, embed_quantized_and_normalize},
      {"com.microsoft.SkipGroupNorm", 5, fused_group_normalization},
      {"com.microsoft.TransposeMatMul", 2, fused_matmul},
      {"com.microsoft.QuickGelu", 1, quick_gelu},
      {"com.microsoft.SkipLayerNormalization", 5, skip_normalization, "Without the mean and the deviation"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 4, skip_normalization, "Without the mean and the deviation"},
      // ONNX Runtime puts this one into the default domain.
      {"SimplifiedLayerNormalization", 2,
       [](ImportBuilder& b, N node) { return lower_as(b, node, "RMSNormalization", node.inputs); }},
  };
}

}  // namespace omf
