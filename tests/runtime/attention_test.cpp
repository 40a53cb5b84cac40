// Attention, and the layers that find their scales as they run.

#include <cmath>
#include <limits>

#include "helpers/catch.h"
#include "helpers/naive.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

constexpr float kLowestFloat = std::numeric_limits<float>::lowest();

/// Straight from the definition. Only the mask is added in float, as a model does, since that may swallow a score.
Tensor naive_attention(const Attention& op, std::vector<Tensor> operands) {
  operands.resize(Attention::kOperandCount);
  const Shape query_shape = operands[Attention::kQuery].shape();
  const Shape value_shape = operands[Attention::kValue].shape();
  const int64_t keys = value_shape[op.heads_first ? 2 : 1];
  const int64_t group = query_shape[2] / value_shape[op.heads_first ? 1 : 2];
  const auto or_zero = [&](size_t operand) {
    return operands[operand] ? operands[operand] : Tensor::of_floats({}, {0});
  };
  const Lookup query(operands[Attention::kQuery]), key(operands[Attention::kKey]), value(operands[Attention::kValue]);
  const Lookup mask(or_zero(Attention::kMask)), bias(or_zero(Attention::kBias));

  std::vector<float> results;
  for (const Shape& at : indices({query_shape[0], query_shape[1], query_shape[2]})) {
    const auto cached = [&](int64_t token, int64_t channel) {
      return op.heads_first ? Shape{at[0], at[2] / group, token, channel} : Shape{at[0], token, at[2] / group, channel};
    };
    std::vector<double> weights(keys);
    for (int64_t token = 0; token < keys; ++token) {
      double score = 0;
      for (int64_t c = 0; c < query_shape[3]; ++c) score += query({at[0], at[1], at[2], c}) * key(cached(token, c));
      const Shape place{at[0], at[2], at[1], token};
      const float hidden = mask(place) == 0 ? 0 : static_cast<float>(mask(place)) * op.mask_value;
      weights[token] = static_cast<float>(score * op.scale) + hidden + bias(place);
    }
    const double largest = *std::max_element(weights.begin(), weights.end());
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    for (int64_t c = 0; c < value_shape[3]; ++c) {
      double sum = 0;
      for (int64_t token = 0; token < keys; ++token) sum += weights[token] * value(cached(token, c));
      results.push_back(op.zeroes_nan && std::isnan(total) ? 0 : static_cast<float>(sum / total));
    }
  }
  return Tensor::of_floats({query_shape[0], query_shape[1], query_shape[2], value_shape[3]}, results);
}

/// Of the differences, over that of the expected values.
double relative_error(const Tensor& actual, const Tensor& expected) {
  double errors = 0;
  double energy = 0;
  for (int64_t at = 0; at < expected.elements(); ++at) {
    errors += std::pow(actual.data<float>()[at] - expected.data<float>()[at], 2);
    energy += std::pow(expected.data<float>()[at], 2);
  }
  return std::sqrt(errors / energy);
}

TEST_CASE("Attention follows its formula at any size, in float and in INT8", "[kernels]") {
  const uint32_t seed = GENERATE(range(0, 16));
  Random random(seed);
  Attention op;
  op.heads_first = random.coin();
  const int64_t batch = random.between(1, 2);
  const int64_t key_heads = random.between(1, 2);
  const int64_t heads = key_heads * random.between(1, 2);
  const int64_t keys = seed == 0 ? 530 : random.pick({1, 3, 17, 70});
  const int64_t queries = seed == 0 ? 2 : random.pick({1, 4, 7, 26});
  const int64_t key_size = random.pick({1, 5, 16, 21});
  const int64_t value_size = random.pick({3, 16, 70});
  op.scale = 2 / std::sqrt(static_cast<float>(key_size));
  const auto cache = [&](int64_t size) {
    return random.floats(op.heads_first ? Shape{batch, key_heads, keys, size} : Shape{batch, keys, key_heads, size});
  };
  std::vector<Tensor> operands{random.floats({batch, queries, heads, key_size}), cache(key_size), cache(value_size)};
  operands.resize(Attention::kOperandCount);
  const auto some_of_scores = [&] {
    return Shape{random.coin() ? batch : 1, random.coin() ? heads : 1, random.coin() ? queries : 1, keys};
  };
  if (random.coin()) {
    const int64_t before_padding = random.between(1, keys);
    operands[Attention::kMask] = tabulate(
        some_of_scores(), [&](const Shape& at) { return at[3] >= before_padding || (at[3] > 0 && random.coin()); });
  }
  if (random.coin()) operands[Attention::kBias] = random.floats(some_of_scores());

  INFO("seed " << seed);
  const Tensor expected = naive_attention(op, operands);
  CHECK_CLOSE(run_op(op, operands), expected, 1e-5);
  op.int8_products = true;
  CHECK(relative_error(run_op(op, operands), expected) < 0.015);
}

TEST_CASE("A query that sees no key gets what the added mask would give", "[kernels]") {
  Attention op;
  op.mask_value = GENERATE(-10000.0F, kLowestFloat, -kInfinity);
  op.zeroes_nan = GENERATE(false, true);
  op.int8_products = op.mask_value == kLowestFloat && op.zeroes_nan;
  Random random(3);
  const Tensor mask = tabulate({1, 1, 6, 9}, [](const Shape& at) { return at[2] == 2 || at[3] > at[2]; });
  const std::vector<Tensor> operands{random.floats({1, 6, 1, 8}), random.floats({1, 9, 1, 8}),
                                     random.floats({1, 9, 1, 8}), mask};
  const Tensor result = run_op(op, operands);
  CHECK_CLOSE(result, naive_attention(op, operands), op.int8_products ? 0.02 : 1e-3);
  CHECK(std::isnan(Lookup(result)({0, 2, 0, 0})) == (std::isinf(op.mask_value) && !op.zeroes_nan));
}

TEST_CASE("INT8 attention loses nothing to large offsets, outlying tokens or what lies in the padding", "[kernels]") {
  Attention op;
  op.int8_products = true;
  Random random(5);
  constexpr int64_t kTokens = 20;
  constexpr int64_t kPadding = 17;
  const auto cache = [&](double first_token) {
    return tabulate({1, kTokens, 1, 16}, [&](const Shape& at) {
      const double size = at[1] >= kPadding ? 1e4 : at[1] == 0 ? first_token : 1;
      return random.real() * size + (at[3] == 3 ? 300 : 0);
    });
  };
  const std::vector<Tensor> operands{random.floats({1, kTokens, 1, 16}, -0.5F, 0.5F), cache(1), cache(4),
                                     tabulate({1, 1, 1, kTokens}, [](const Shape& at) { return at[3] >= kPadding; })};
  CHECK_CLOSE(run_op(op, operands), naive_attention(op, operands), 0.02);
}

/// Whole numbers from 0 to 255, with both ends in each row. Such rows are rounded without error.
Tensor rows_of_levels(Random& random, const Shape& shape) {
  return tabulate(shape, [&](const Shape& at) { return at.back() < 2 ? 255 * at.back() : random.between(0, 255); });
}

TEST_CASE("A dynamic layer is exact where its tokens lie on their levels, whatever their sizes", "[kernels]") {
  const uint32_t seed = GENERATE(range(0, 12));
  Random random(seed);
  const int64_t tokens = random.pick({1, 2, 13, 150});
  const int64_t inputs = random.pick({2, 7, 64, 133});
  const int64_t outputs = random.pick({1, 19, 64, 83});
  FullyConnected op;
  op.activation = random.pick<Activation>({{}, {UnaryKind::kGelu}, {UnaryKind::kSilu}, {UnaryKind::kLeakyRelu, 0.1F}});

  const Tensor shift = random.floats({inputs});
  const Tensor gain = random.floats({inputs}, 0.5F, 2);
  const Lookup levels(rows_of_levels(random, {tokens, inputs}));
  const Lookup sizes(random.floats({tokens, 1}, 0.1F, 3));
  const Tensor smoothed =
      tabulate({tokens, inputs}, [&](const Shape& at) { return (levels(at) / 128 - 1) * sizes(at); });
  const Lookup value(smoothed), shift_of(shift), gain_of(gain);

  std::vector<Tensor> operands(Layer::kOperandCount);
  operands[Layer::kInput] = smoothed;
  operands[Layer::kWeights] =
      random.bytes({outputs, inputs}, Encoding::int8(random.floats({outputs}, 0.001F, 0.003F).to_floats()));
  for (const size_t operand : {Layer::kBias, Layer::kGain, Layer::kShift}) {
    if (operand == Layer::kBias || random.coin()) operands[operand] = random.floats({outputs});
  }
  if (random.coin()) operands[Layer::kResidual] = random.floats({tokens, outputs});
  if (op.activation.kind == UnaryKind::kLeakyRelu) operands[Layer::kSlope] = random.floats({outputs});
  const Tensor expected = naive::layer(op, operands);

  operands[Layer::kInput] =
      tabulate(smoothed.shape(), [&](const Shape& at) { return value(at) / gain_of(at) - shift_of(at); });
  operands[Layer::kInputShift] = shift;
  operands[Layer::kInputGain] = gain;
  INFO("seed " << seed);
  CHECK_CLOSE(run_op(op, operands), expected, op.activation.kind == UnaryKind::kGelu ? 4e-4 : 2e-5);
}

TEST_CASE("A dynamic convolution rounds each patch by itself, padding included", "[kernels]") {
  Random random(2);
  Conv2d op;
  op.cols = {3, 2, 1, 1, 1};
  std::vector<Tensor> operands{random.floats({2, 1, 9, 6}), random.bytes({5, 1, 3, 6}, Encoding::int8({0.004F})),
                               random.floats({5})};
  const Tensor expected = naive::layer(op, operands);
  operands.resize(Layer::kOperandCount);
  operands[Layer::kInputShift] = Tensor::of_floats({6}, std::vector<float>(6, 0));
  operands[Layer::kInputGain] = Tensor::of_floats({6}, std::vector<float>(6, 1));
  CHECK(relative_error(run_op(op, operands), expected) < 0.005);
}

TEST_CASE("A recurrent cell with INT8 products stays close to one in float", "[kernels]") {
  Recurrent op{GENERATE(Recurrent::Cell::kLstm, Recurrent::Cell::kGru, Recurrent::Cell::kGruResetAfter)};
  constexpr int64_t kHidden = 21;
  const int64_t width = op.gates() * kHidden;
  Random random(7);
  const std::vector<Tensor> operands{random.floats({12, 2, width}),
                                     random.bytes({width, kHidden}, Encoding::int8({0.004F})), random.floats({width})};
  const Tensor in_float = run_op(op, operands);
  op.int8_products = true;
  const double error = relative_error(run_op(op, operands), in_float);
  CHECK(error > 0);
  CHECK(error < 0.005);
}

}  // namespace
}  // namespace omf::test
