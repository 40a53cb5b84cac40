#include <cmath>
#include <numeric>

#include "helpers/catch.h"
#include "helpers/naive.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"
#include "runtime-lite/executable.h"

namespace omf::test {
namespace {

Tensor int32_bias(const std::vector<int32_t>& values) {
  return Tensor::copy_of({DType::kFloat32, {static_cast<int64_t>(values.size())}, Encoding::accumulator()},
                         values.data());
}

Encoding random_encoding(Random& random) {
  const float scale = random.real(0.01F, 0.03F);
  return Encoding::uint8(scale, static_cast<int32_t>(random.between(0, 255)));
}

/// Input, weights and bias, with sums of about 1.
std::vector<Tensor> random_operands(Random& random, const Shape& input, const Shape& weights, bool integer) {
  const float reach = 2 / std::sqrt(static_cast<float>(product(weights, 1)));
  if (!integer) return {random.floats(input), random.floats(weights, -reach, reach), random.floats({weights[0]})};
  Encoding per_channel = Encoding::int8(random.floats({weights[0]}, reach / 400, reach / 200).to_floats());
  std::vector<int32_t> bias(weights[0]);
  for (int32_t& value : bias) value = static_cast<int32_t>(random.between(-9000, 9000));
  Tensor values = random.bytes(weights, per_channel);
  if (random.coin()) {
    // Like trained weights: few of them are large.
    std::vector<int8_t> bell(values.data<int8_t>(), values.data<int8_t>() + values.elements());
    for (int8_t& weight : bell) weight = static_cast<int8_t>(random.between(0, 15) == 0 ? weight : weight / 4);
    values = Tensor::copy_of(values.type(), bell.data());
  }
  return {random.bytes(input, random_encoding(random)), values, int32_bias(bias)};
}

/// Runs a layer, in float and in INT8, with a random choice of everything that may follow its sums.
void check_layer(Random& random, Op op, const Shape& input, const Shape& weights) {
  for (const bool integer : {false, true}) {
    Activation& activation = as_layer(op)->activation;
    activation = random.pick<Activation>({{},
                                          Activation::relu(),
                                          Activation::clip(-0.5F, 1),
                                          {UnaryKind::kLeakyRelu, 0.1F},
                                          {UnaryKind::kHardSwish},
                                          {UnaryKind::kSilu},
                                          {UnaryKind::kHardSigmoid, 0.2F, 0.5F}});
    std::vector<Tensor> operands = random_operands(random, input, weights, integer);
    const Shape result = single_op_program(op, operands, {}, 1).tensors.back().type.shape;
    operands.resize(Layer::kOperandCount);
    if (random.coin())
      operands[Layer::kResidual] =
          random.coin() ? random.floats(result) : random.bytes(result, random_encoding(random));
    if (activation.kind == UnaryKind::kLeakyRelu && random.coin())
      operands[Layer::kSlope] = random.floats({weights[0]});
    if (random.coin()) operands[Layer::kGain] = random.floats({weights[0]}, random.coin() ? 0.5F : -1, 2);
    if (random.between(0, 3) == 0) operands[Layer::kShift] = random.floats({weights[0]});
    const Encoding encoding = random.between(0, 2) > 0 ? random_encoding(random) : Encoding{};
    INFO(to_string(input) << " by " << to_string(weights) << (integer ? " in INT8" : " in float"));
    CHECK_CLOSE(run_op(op, operands, encoding), naive::layer(op, operands), 1e-4);
  }
}

Window random_window(Random& random) {
  return {random.between(1, 5), random.between(1, 3), random.pick({1, 1, 2}), random.between(0, 3),
          random.between(0, 3)};
}

Shape random_image(Random& random, const Convolution& op, int64_t channels) {
  return {random.between(1, 2), op.rows.span() + random.between(0, 9), op.cols.span() + random.between(0, 19),
          channels};
}

TEST_CASE("Convolutions of any geometry match the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 40U)));
  const Convolution op{{}, random_window(random), random_window(random), random.pick({1, 1, 2, 3})};
  const int64_t inputs = random.pick({1, 3, 4, 7, 16});
  const Shape weights{op.groups * random.pick({1, 5, 16, 33}), op.rows.size, op.cols.size, inputs};
  check_layer(random, Conv2d{op}, random_image(random, op, op.groups * inputs), weights);
}

TEST_CASE("The usual convolutions match the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 30U)));
  const int64_t size = random.pick({1, 3, 3});
  const Window window{size, random.pick({1, 1, 2}), 1, random.between(0, size / 2), size / 2};
  const int64_t inputs = random.pick({3, 16, 24, 40});
  const Shape input{1, random.between(7, 16), random.between(7, 19), inputs};
  check_layer(random, Conv2d{{{}, window, window}}, input,
              {random.pick({8, 16, 24, 32, 48, 64, 80}), size, size, inputs});
}

TEST_CASE("Depthwise convolutions match the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 60U)));
  Convolution op{{}, random_window(random), random_window(random), random.pick({2, 8, 16, 17, 40, 64, 72})};
  const int64_t size = random.pick({3, 3, 5});
  if (random.between(0, 2) > 0)
    op.rows = op.cols = {size, random.between(1, 2), 1, random.between(0, size / 2), size / 2};
  check_layer(random, Conv2d{op}, random_image(random, op, op.groups), {op.groups, op.rows.size, op.cols.size, 1});
}

TEST_CASE("Convolutions that suit Winograd's method match the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 8U)));
  const auto window = [&] { return Window{3, 1, 1, random.between(0, 2), random.between(0, 2)}; };
  const int64_t inputs = random.pick({16, 19});
  const Shape input{random.between(1, 2), random.between(11, 14), random.between(11, 22), inputs};
  check_layer(random, Conv2d{{{}, window(), window()}}, input, {random.pick({16, 21, 44, 72}), 3, 3, inputs});
}

TEST_CASE("The memory of a loaded model counts Winograd's larger weights", "[kernels]") {
  Random random(1);
  const int64_t stride = GENERATE(1, 2);
  const Window window{3, stride, 1, 1, 1};
  Model model;
  model.programs.push_back(
      single_op_program(Conv2d{{{}, window, window}},
                        {random.floats({1, 24, 24, 16}), random.floats({16, 3, 3, 16}), random.floats({16})}, {}, 1));
  const int64_t floats_per_window = stride == 1 ? 4 * 4 : 3 * 3;
  CHECK(loaded_weight_bytes(model) == 4 * (16 * 16 * floats_per_window + 16));
}

TEST_CASE("Every shortcut of the epilogue matches the naive loop, in tiles of every shape", "[kernels]") {
  enum Ending : uint8_t { kRelu, kClip, kResidual, kHardSwish, kPRelu, kEndings };
  const int ending = GENERATE(range(0, int{kEndings}));
  const bool depthwise = GENERATE(false, true);
  const bool integer = GENERATE(false, true);
  Random random(ending);
  for (const int64_t channels : {3, 4, 8, 12, 16, 23, 32, 48, 64, 77}) {
    const Window window = depthwise ? Window{3, random.between(1, 2), 1, 1, 1} : Window{};
    Conv2d op{{{}, window, window, depthwise ? channels : 1}};
    const int64_t inputs = depthwise ? channels : random.between(1, 40);
    std::vector<Tensor> operands = random_operands(random, {1, 5, random.between(5, 9), inputs},
                                                   {channels, window.size, window.size, inputs / op.groups}, integer);
    const Shape result = single_op_program(op, operands, {}, 1).tensors.back().type.shape;
    operands.resize(Layer::kOperandCount);
    if (ending == kRelu) op.activation = Activation::relu();
    if (ending == kClip) op.activation = Activation::clip(-0.5F, 1);
    if (ending == kResidual) {
      operands[Layer::kResidual] = integer ? random.bytes(result, random_encoding(random)) : random.floats(result);
    }
    if (ending == kHardSwish) op.activation = {UnaryKind::kHardSwish};
    if (ending == kPRelu) {
      op.activation = {UnaryKind::kLeakyRelu};
      for (const auto operand : {Layer::kSlope, Layer::kGain, Layer::kShift}) {
        operands[operand] = random.floats({channels});
      }
    }
    INFO(channels << " channels from " << inputs);
    const Encoding encoding = ending == kRelu ? Encoding::uint8(0.01F, 0) : random_encoding(random);
    CHECK_CLOSE(run_op(op, operands, integer ? encoding : Encoding{}), naive::layer(op, operands), 1e-4);
  }
}

TEST_CASE("A layer with a few channels activates each of many rows", "[kernels]") {
  const int64_t channels = GENERATE(1, 3, 17);
  Random random(channels);
  FullyConnected op;
  op.activation = {UnaryKind::kSigmoid};
  const std::vector<Tensor> operands = random_operands(random, {101, 6}, {channels, 6}, GENERATE(false, true));
  CHECK_CLOSE(run_op(op, operands), naive::layer(op, operands), 1e-4);
}

TEST_CASE("An INT8 layer rounds ties to even, and saturates however far out its sums are", "[kernels]") {
  // With the larger scale, sums reach far past 16 bits, which no shortcut may take.
  const float scale = GENERATE(0.5F, 4096.0F);
  const int32_t zero = GENERATE(0, 3, 128);
  std::vector<uint8_t> levels(256);
  std::iota(levels.begin(), levels.end(), 0);
  const std::vector<int8_t> weights{1, -1, 3, 127};
  const Tensor result =
      run_op(FullyConnected{},
             {Tensor::copy_of({DType::kFloat32, {256, 1}, Encoding::uint8(scale, 100)}, levels.data()),
              Tensor::copy_of({DType::kFloat32, {4, 1}, Encoding::int8({1, 1, 1, 1})}, weights.data()),
              int32_bias({0, 0, 0, 0})},
             Encoding::uint8(1, zero));
  std::vector<uint8_t> expected;
  for (const uint8_t level : levels) {
    for (const int8_t weight : weights) {
      const double steps = std::nearbyint((level - 100) * weight * double{scale});
      expected.push_back(static_cast<uint8_t>(std::clamp(steps + zero, 0.0, 255.0)));
    }
  }
  CHECK(std::equal(expected.begin(), expected.end(), result.data<uint8_t>()));
}

TEST_CASE("A float layer's clip keeps NaN", "[kernels]") {
  Random random(0);
  FullyConnected op;
  op.activation = Activation::relu();
  const std::vector<float> input(9, std::nanf(""));
  const Tensor result = run_op(
      op, {Tensor::copy_of({DType::kFloat32, {9, 1}}, input.data()), random.floats({67, 1}), random.floats({67})});
  const std::vector<float> values = result.to_floats();
  CHECK(std::all_of(values.begin(), values.end(), [](float value) { return std::isnan(value); }));
}

TEST_CASE("Transposed convolutions match the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 25U)));
  Convolution op{{}, random_window(random), random_window(random), random.between(1, 2)};
  op.cols.pad_after -= 2;
  const Shape weights{op.groups * random.pick({1, 6, 17}), op.rows.size, op.cols.size, random.pick({1, 5, 8})};
  check_layer(random, ConvTranspose2d{op}, {random.between(1, 2), 7, 8, op.groups * weights[3]}, weights);
}

TEST_CASE("Fully connected layers match the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 25U)));
  const int64_t depth = random.pick({1, 5, 64, 131});
  check_layer(random, FullyConnected{}, {random.pick({1, 2, 7, 29, 200}), depth},
              {random.pick({1, 10, 64, 100}), depth});
}

TEST_CASE("Integer sums are exact where 16-bit pairs would saturate", "[kernels]") {
  constexpr int64_t kDepth = 256;
  const int8_t extreme = GENERATE(as<int8_t>(), 127, -128);
  const int64_t spacing = GENERATE(2, 64);
  std::vector<int8_t> weights(kDepth);
  for (int64_t pair = 0; pair < kDepth; pair += spacing) weights[pair] = weights[pair + 1] = extreme;
  const int64_t level = GENERATE(0, 255);  // On Arm, which takes 128 off each input, the first is the extreme one.
  const std::vector<uint8_t> full(kDepth, static_cast<uint8_t>(level));
  const Tensor sum =
      run_op(FullyConnected{},
             {Tensor::copy_of({DType::kFloat32, {1, kDepth}, Encoding::uint8(1, 0)}, full.data()),
              Tensor::copy_of({DType::kFloat32, {1, kDepth}, Encoding::int8({1})}, weights.data()), int32_bias({1})});
  CHECK(sum.to_ints() == Shape{1 + 2 * kDepth / spacing * level * extreme});
}

TEST_CASE("Products of two computed matrices broadcast their batches", "[kernels]") {
  Random random(GENERATE(range(0U, 8U)));
  const int64_t rows = random.between(1, 30);
  const int64_t depth = random.between(1, 20);
  const int64_t cols = random.between(1, 70);
  const Tensor a = random.floats({2, 1, rows, depth});
  const Tensor b = random.floats({3, depth, cols});
  const auto element = [&, left = Lookup(a), right = Lookup(b)](const Shape& at) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += left({at[0], 0, at[2], k}) * right({at[1], k, at[3]});
    return sum;
  };
  CHECK_CLOSE(run_op(MatMul{}, {a, b}), tabulate({2, 3, rows, cols}, element));
}

}  // namespace
}  // namespace omf::test
