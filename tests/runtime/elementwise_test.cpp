#include <cmath>

#include "helpers/catch.h"
#include "helpers/naive.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

TEST_CASE("Every unary function matches the C library", "[kernels]") {
  const Activation function{static_cast<UnaryKind>(GENERATE(range(0, static_cast<int>(UnaryKind::kLast) + 1))), 0.2F,
                            0.7F};
  INFO(name_of(function.kind));
  Random random(1);
  std::vector<float> values{0, 0.5F, 1.5F, -2.5F, 1e-4F, -1e-4F, 80, -80, 200, -200, NAN};
  while (values.size() < 1501) values.push_back(random.real(-8, 8));
  for (const Tensor& x : {Tensor::of_floats({1501}, values), random.bytes({1501}, Encoding::uint8(0.0625F, 100))}) {
    const Tensor expected =
        tabulate(x.shape(), [&, in = Lookup(x)](const Shape& at) { return naive::activate(function, in(at)); });
    CHECK_CLOSE(run_op(Unary{function}, {x}), expected);
  }
}

TEST_CASE("A function from uint8 to uint8 gives every level its value", "[kernels]") {
  const Activation function{GENERATE(UnaryKind::kIdentity, UnaryKind::kSilu, UnaryKind::kSoftplus)};
  Random random(3);
  const Tensor x = random.bytes({3001}, Encoding::uint8(0.03F, 100));
  const Tensor expected =
      tabulate(x.shape(), [&, in = Lookup(x)](const Shape& at) { return naive::activate(function, in(at)); });
  CHECK_CLOSE(run_op(Unary{function}, {x}, Encoding::uint8(0.017F, 20)), expected);
}

TEST_CASE("Quantizing rounds ties to even, saturates, and gives NaN the lowest level", "[kernels]") {
  const std::vector<float> cases{0.5F, 1.5F, -2.5F, 4e4F, -4e4F, 3e38F, -3e38F, kInfinity, -kInfinity, NAN, 100};
  const std::vector<uint8_t> levels{7, 9, 5, 255, 0, 255, 0, 255, 0, 0, 107};
  constexpr int64_t kCount = 150;  // Enough for the widest step of any path, and a tail.
  std::vector<float> values(kCount);
  for (size_t at = 0; at < values.size(); ++at) values[at] = cases[at % cases.size()];
  const Tensor result = run_op(Unary{}, {Tensor::of_floats({kCount}, values)}, Encoding::uint8(1, 7));
  for (size_t at = 0; at < values.size(); ++at) CHECK(result.data<uint8_t>()[at] == levels[at % levels.size()]);
}

TEST_CASE("Binary operators broadcast, in any mix of encodings", "[kernels]") {
  const auto kind = static_cast<BinaryKind>(GENERATE(range(0, static_cast<int>(BinaryKind::kLast) + 1)));
  const auto shapes = GENERATE(values<std::pair<Shape, Shape>>({{{2, 31, 37}, {2, 31, 37}},
                                                                {{1, 9, 11, 24}, {24}},
                                                                {{2, 5, 5, 70}, {2, 1, 1, 70}},
                                                                {{3, 1, 5}, {4, 1}},
                                                                {{}, {1100}},
                                                                {{1, 3, 400}, {3, 1}}}));
  INFO(name_of(kind) << to_string(shapes.first) << to_string(shapes.second));
  Random random(2);
  for (const int quantized : {0, 1, 2, 3}) {
    const Tensor a = (quantized & 1) != 0 ? random.bytes(shapes.first, Encoding::uint8(0.015625F, 128))
                                          : random.floats(shapes.first, -2, 2);
    const Tensor b = (quantized & 2) != 0 ? random.bytes(shapes.second, Encoding::uint8(0.0078125F, 3))
                                          : random.floats(shapes.second, 0.5F, 2);
    const bool plain_arithmetic = kind == BinaryKind::kAdd || kind == BinaryKind::kSub || kind == BinaryKind::kMul;
    const Binary op{kind, plain_arithmetic && random.coin() ? Activation::relu() : Activation{}};
    const auto element = [&, left = Lookup(a), right = Lookup(b)](const Shape& at) {
      return naive::activate(op.activation, naive::combine(kind, left(at), right(at)));
    };
    const Encoding encoding = plain_arithmetic && quantized > 0 ? Encoding::uint8(0.02F, 90) : Encoding{};
    Tensor expected = tabulate(broadcast_shapes(a.shape(), b.shape()), element);
    if (op.compares()) expected = Tensor::of_ints(expected.shape(), expected.to_ints(), DType::kBool);
    CHECK_CLOSE(run_op(op, {a, b}, encoding), expected);
  }
}

TEST_CASE("Integer arithmetic follows ONNX and never traps", "[kernels]") {
  const Tensor a = Tensor::of_ints({5}, {7, -7, 7, 5, INT64_MIN});
  const Tensor b = Tensor::of_ints({5}, {2, 2, -2, 0, -1});
  const auto result = [&](BinaryKind kind) { return run_op(Binary{kind}, {a, b}).to_ints(); };
  CHECK(result(BinaryKind::kDiv) == Shape{3, -3, -3, 0, INT64_MIN});
  CHECK(result(BinaryKind::kMod) == Shape{1, 1, -1, 0, 0});
  CHECK(result(BinaryKind::kFmod) == Shape{1, -1, 1, 0, 0});
  CHECK(result(BinaryKind::kPow) == Shape{49, 49, 0, 1, 0});
  const Tensor bytes = Tensor::of_ints({1}, {200}, DType::kUint8);
  CHECK(run_op(Binary{}, {bytes, bytes}).to_ints() == Shape{144});
}

TEST_CASE("Quantizing rounds ties to even and saturates", "[kernels]") {
  const Tensor x = Tensor::of_floats({8}, {0.25F, 0.75F, -0.25F, -0.75F, 1e9F, -1e9F, kInfinity, NAN});
  const Tensor q = run_op(Convert{}, {x}, Encoding::uint8(0.5F, 11));
  CHECK(std::vector<int>(q.data<uint8_t>(), q.data<uint8_t>() + 8) == std::vector<int>{11, 13, 11, 9, 255, 0, 255, 0});
}

TEST_CASE("Cast truncates and saturates, and Where selects", "[kernels]") {
  const Tensor x = Tensor::of_floats({4}, {1.9F, -1.9F, 300, 0});
  CHECK(run_op(Cast{DType::kInt8}, {x}).to_ints() == Shape{1, -1, 127, 0});
  CHECK(run_op(Cast{DType::kBool}, {x}).to_ints() == Shape{1, 1, 1, 0});
  const Tensor condition = Tensor::of_ints({2, 1}, {1, 0}, DType::kBool);
  CHECK(run_op(Where{}, {condition, Tensor::of_ints({2}, {5, 6}), Tensor::of_ints({}, {9})}).to_ints() ==
        Shape{5, 6, 9, 9});
}

}  // namespace
}  // namespace omf::test
