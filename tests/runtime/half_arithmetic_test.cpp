#include <cmath>

#include "format/half.h"
#include "helpers/catch.h"
#include "helpers/naive.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

Tensor stored_as_halves(const Tensor& floats) {
  std::vector<uint16_t> bits;
  for (const float value : floats.to_floats()) bits.push_back(float_to_half(value));
  return Tensor::copy_of({DType::kFloat32, floats.shape(), Encoding::half()}, bits.data());
}

Program half_program(const Op& op, const std::vector<Tensor>& operands) {
  Program program = single_op_program(op, operands, {}, 1);
  program.partitions[0].half_precision = true;
  return program;
}

/// Checks that every path gives the same values, by arithmetic or by imitation, and gives them.
Tensor run_in_half(const Op& op, const std::vector<Tensor>& operands) {
  Tensor first;
  for (const simd::Routines* path : simd::available()) {
    INFO("path " << path->name);
    const Executable executable(half_program(op, operands), {path});
    const Tensor result = Session(executable, first ? 1 : 3).infer({operands[0]}).front();
    if (!first) first = result;
    CHECK(result.to_floats() == first.to_floats());
  }
  return first;
}

TEST_CASE("FP16 products have the very roundings of the naive loop, in tiles of every shape", "[kernels]") {
  const int64_t channels = GENERATE(1, 8, 11, 16, 21, 70);
  Random random(channels);
  for (const int64_t depth : {1, 8, 27, 128, 141}) {
    const int64_t rows = random.pick({1, 3, 7, 19});
    const float size = random.pick({1e-4F, 1.0F, 30.0F});  // The smallest gives subnormal sums.
    const Tensor input = random.floats({rows, depth}, -size, size);
    const Tensor weights = stored_as_halves(random.floats({channels, depth}));
    const Tensor bias = random.floats({channels}, -size, size);
    const std::vector<float> factors = weights.to_floats();
    std::vector<float> expected;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t c = 0; c < channels; ++c) {
        expected.push_back(
            naive::half_product(input.data<float>() + row * depth, &factors[c * depth], depth, bias.data<float>()[c]));
      }
    }
    INFO(rows << " rows of " << depth);
    CHECK(run_in_half(FullyConnected{}, {input, weights, bias}).to_floats() == expected);
  }
}

TEST_CASE("An FP16 multiply-add rounds once, and overflows to infinity", "[kernels]") {
  // 3 * 683 = 2049 lies midway between two halves. What is added to it is lost in a float, but must break the tie.
  const float tiny = 0x1p-24F;
  const Tensor input = Tensor::of_floats({5, 2}, {tiny, 683, -tiny, 683, 0, 683, -tiny, -683, 6e4F, 2000});
  const Tensor weights = stored_as_halves(Tensor::of_floats({1, 2}, {1, 3}));
  CHECK(run_in_half(FullyConnected{}, {input, weights, Tensor::of_floats({1}, {0})}).to_floats() ==
        std::vector<float>{2050, 2048, 2048, -2050, kInfinity});
}

TEST_CASE("Convolutions in FP16 stay close to the naive loop", "[kernels]") {
  Random random(GENERATE(range(0U, 8U)));
  const Window window = random.pick<Window>({{}, {3, 1, 1, 1, 1}, {3, 2, 1, 0, 1}});
  Convolution shared{{}, window, window, random.between(1, 2)};
  shared.activation = random.pick<Activation>({Activation::relu(), {UnaryKind::kHardSwish}});
  const Op op = random.between(0, 3) == 0 ? Op(ConvTranspose2d{shared}) : Op(Conv2d{shared});
  const Shape weights{shared.groups * 9, window.size, window.size, 5};
  const std::vector<Tensor> operands{random.floats({1, 6, 7, shared.groups * 5}),
                                     stored_as_halves(random.floats(weights, -0.3F, 0.3F)),
                                     random.floats({weights[0]})};
  CHECK_CLOSE(run_in_half(op, operands), naive::layer(op, operands), 1e-2);
}

TEST_CASE("A CPU without FP16 arithmetic multiplies in FP32, and says so", "[kernels]") {
  const Tensor one = Tensor::of_floats({1, 1}, {1});
  const Tensor input = Tensor::of_floats({1, 1}, {2049});
  const bool has_half_weights = GENERATE(true, false);
  const Program program = half_program(
      FullyConnected{}, {input, has_half_weights ? stored_as_halves(one) : one, Tensor::of_floats({1}, {0})});
  for (const simd::Routines* path : simd::available()) {
    INFO("path " << path->name);
    const Executable executable(program, {path, &find_backend("cpu")});
    const bool in_half = has_half_weights && path->multiply_halves != nullptr;
    CHECK(Session(executable, 1).infer({input}).front().to_ints() == Shape{in_half ? 2048 : 2049});
    if (has_half_weights && !in_half) {
      CHECK_CONTAINS(executable.fallback_reason(0), "no FP16 arithmetic");
    } else {
      CHECK(executable.fallback_reason(0) == nullptr);
    }
  }
}

}  // namespace
}  // namespace omf::test
