#include "format/container.h"
#include "format/packed_layout.h"
#include "helpers/catch.h"
#include "helpers/naive.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

/// Random packed weights, and the values that they stand for by the definition.
struct PackedAndPlain {
  Tensor packed, plain;
};

PackedAndPlain random_packed(Random& random, const Shape& shape, int32_t bits, int32_t group) {
  const TensorType type{DType::kFloat32, shape, Encoding::packed(bits, group)};
  const PackedLayout layout = PackedLayout::of(type);
  const int64_t top_level = (1 << bits) - 1;
  std::vector<uint8_t> bytes(layout.bytes());
  std::vector<float> values;
  for (int64_t row = 0; row < layout.rows; ++row) {
    for (int64_t first = 0; first < layout.depth; first += group) {
      const float scale = random.real(-0.3F, 0.3F) / static_cast<float>(top_level);
      const auto zero_point = static_cast<uint8_t>(random.between(0, top_level));
      std::vector<uint8_t> levels(std::min<int64_t>(group, layout.depth - first));
      for (uint8_t& level : levels) {
        level = static_cast<uint8_t>(random.between(0, top_level));
        values.push_back(static_cast<float>(level - zero_point) * scale);
      }
      layout.write_group(bytes.data(), row, first / group, scale, zero_point, levels.data());
    }
  }
  return {Tensor::copy_of(type, bytes.data()), Tensor::of_floats(shape, values)};
}

void check_packed_layer(Random& random, Op op, const Shape& input, const Shape& weight_shape) {
  const int32_t bits = random.pick({4, 8});
  const auto group = static_cast<int32_t>(2 * random.between(1, std::min<int64_t>(20, product(weight_shape, 1) / 2)));
  INFO(to_string(input) << " by " << to_string(weight_shape) << " at " << bits << " bits in groups of " << group);
  const PackedAndPlain weights = random_packed(random, weight_shape, bits, group);
  as_layer(op)->activation = random.pick<Activation>({{}, Activation::relu(), {UnaryKind::kSilu}});
  std::vector<Tensor> operands{random.floats(input), weights.plain, random.floats({weight_shape[0]})};
  if (random.coin()) operands.push_back(random.floats(naive::layer(op, operands).shape()));
  const Tensor expected = naive::layer(op, operands);
  operands[Layer::kWeights] = weights.packed;
  CHECK_CLOSE(run_op(op, operands, random.coin() ? Encoding::uint8(0.03F, 100) : Encoding{}), expected, 1e-4);
}

TEST_CASE("Packed weights have the bytes that the format describes", "[container]") {
  // Two rows of three values, in groups of two at 4 bits: one strip of two blocks.
  constexpr size_t kBlock = 64 + 16 + 16;
  std::vector<uint8_t> bytes(2 * kBlock);
  const std::vector<float> first_scales{0.5F, 2};
  const std::vector<float> second_scales{1, 10};
  std::memcpy(bytes.data(), first_scales.data(), 8);
  std::memcpy(bytes.data() + kBlock, second_scales.data(), 8);
  bytes[64] = 8;
  bytes[80] = 0xF0;
  bytes[81] = 0x21;
  bytes[kBlock + 65] = 3;
  bytes[kBlock + 80] = 0x07;
  bytes[kBlock + 81] = 0x01;
  const TensorType type{DType::kFloat32, {2, 3}, Encoding::packed(4, 2)};
  REQUIRE(type.bytes() == 2 * kBlock);
  const Tensor packed = Tensor::copy_of(type, bytes.data());
  const std::vector<float> values{-4, 3.5F, 7, 2, 4, -20};
  CHECK(packed.to_floats() == values);
  CHECK(packed.reshaped({3, 2}).to_floats() == values);
  CHECK(packed.reshaped({2, 1, 3}).type().encoding.is_packed());
}

TEST_CASE("Packed weights that no kernel could read are refused", "[container]") {
  const auto validate = [](const Shape& shape, int32_t bits, int32_t group) {
    TensorType{DType::kFloat32, shape, Encoding::packed(bits, group)}.validate();
  };
  CHECK_REFUSED(validate({4, 8}, 3, 8), "at 3 bits");
  CHECK_REFUSED(validate({8}, 4, 2), "must be a matrix");
  CHECK_REFUSED(validate({0, 8}, 4, 2), "must be a matrix");
  for (const int32_t group : {-2, 0, 3, 10}) CHECK_REFUSED(validate({4, 8}, 4, group), "even size");
}

TEST_CASE("Layers with packed weights match the naive loop", "[kernels]") {
  Random random(41);
  for (const int64_t rows : {1, 2, 3, 29, 131}) {
    for (int round = 0; round < 4; ++round) {
      const int64_t depth = random.between(2, 70);
      check_packed_layer(random, FullyConnected{}, {rows, depth}, {random.between(1, 90), depth});
    }
  }
  for (int round = 0; round < 12; ++round) {
    Conv2d op;
    op.rows = op.cols = {random.between(1, 3), random.between(1, 2), 1, random.between(0, 1), random.between(0, 1)};
    op.groups = random.pick({1, 1, 2});  // A grouped layer is widened at load.
    const int64_t channels = random.between(2, 7);
    const int64_t side = random.pick({3, 4, 13});
    check_packed_layer(random, op, {1, side, side, channels * op.groups},
                       {2 * random.between(2, 20), op.rows.size, op.cols.size, channels});
  }
}

TEST_CASE("A packed table is looked up by row, and stays packed in memory", "[kernels][container]") {
  Random random(42);
  const PackedAndPlain table = random_packed(random, {37, 11}, GENERATE(4, 8), 4);
  const Tensor picks = Tensor::of_ints({4}, {36, 0, -20, 16});
  Model model;
  Program& program = model.programs.emplace_back(single_op_program(Gather{0}, {table.plain, picks}));
  const TensorId table_id = program.inputs.front().tensor;
  program.tensors[table_id] = {table.packed.type(), table.packed};
  program.inputs.erase(program.inputs.begin());

  const std::string file = write_container(model, {}, /*compress=*/true);
  Model reopened = read_container(Bytes::copy_of(file.data(), file.size()), {});
  CHECK(loaded_weight_bytes(reopened) == table.packed.type().bytes());
  const auto executables = load_programs(std::move(reopened.programs));
  Session session(*executables.front());
  CHECK_CLOSE(session.infer({picks}).front(), run_op(Gather{0}, {table.plain, picks}), 0);
  CHECK_REFUSED(session.infer({Tensor::of_ints({4}, {0, 1, 2, 37})}), "out of range");
}

}  // namespace
}  // namespace omf::test
