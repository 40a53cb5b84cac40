// Models in QDQ form, and weights that are quantized in blocks.

#include <array>

#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/weight_blocks.h"
#include "converter/frontend/onnx/quant_inputs.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

int64_t block_size_of(const SourceNode& node) {
  const int64_t size = node.integer("block_size", 0);
  require(size >= 0 && size <= limits::kDimension, "block_size is out of range");
  return size;
}

/// A scale or a zero point of QuantizeLinear or DequantizeLinear. That of a block is repeated for each of its elements.
ValueId linear_parameter(ImportBuilder& b, const SourceNode& node, size_t input) {
  const int64_t block_size = block_size_of(node);
  const int64_t axis = node.integer("axis", 1);
  if (block_size == 0 || !node.has(input)) return quant_input(b, node, input, node[0], axis);
  const int64_t blocked = resolve_axis(axis, b.rank(node[0]));
  const int64_t length = b.shape(node[0])[blocked];
  Shape expected = b.shape(node[0]);
  expected[blocked] = ceil_div(length, block_size);
  require(b.shape(node[input]) == expected, "input ", input, " must have the shape ", to_string(expected));
  return Term(b, b.to_float(node[input])).gather(blocked, index_ramp(b, length) / block_size).id();
}

QuantParameters linear_parameters(ImportBuilder& b, const SourceNode& node) {
  return {.scale = linear_parameter(b, node, 1), .zero_point = linear_parameter(b, node, 2)};
}

/// The levels have the type of the zero point, or else the one that is asked for.
LevelRange level_range(const Builder& b, const SourceNode& node) {
  const int64_t requested = node.integer("output_dtype", 0);
  const int64_t onnx_type = node.narrow_types.contains(2) ? node.narrow_types.at(2) : node.has(2) ? 0 : requested;
  if (const auto narrow = narrow_integer(onnx_type)) return narrow->range();
  const DType dtype = node.has(2) ? b.type(node[2]).dtype : dtype_from_onnx(requested == 0 ? kOnnxUint8 : requested);
  if (dtype != DType::kInt8 && dtype != DType::kUint8) unsupported("only integers of up to 16 bits are supported");
  return LevelRange::of(dtype);
}

/// Checks an attribute that names the type of a float. We compute all of them in float32.
void accept_float_type(const SourceNode& node, const char* name) {
  const int64_t type = node.integer(name, 0);
  if (type != 0 && type != kOnnxFloat && type != kOnnxFloat16) node.expect(name, kOnnxFloat);
}

ValueId quantize(ImportBuilder& b, const SourceNode& node) {
  accept_float_type(node, "precision");
  node.ignore("saturate");  // It concerns 8-bit floats.
  const LevelRange range = level_range(b, node);
  const ValueId x = b.to_float(node[0]);
  return b.quantize(x, linear_parameters(b, node), range);
}

/// A constant matrix in blocks, which a layer can keep in packed storage.
ValueId dequantize_matrix(ImportBuilder& b, const SourceNode& node) {
  const Shape order = resolve_axis(node.integer("axis", 1), 2) == 1 ? Shape{0, 1} : Shape{1, 0};
  const auto by_rows = [&](size_t input) { return *b.graph().constant(b.transpose(node[input], order)); };
  const Tensor levels = by_rows(0);
  const std::vector<float> scales = by_rows(1).to_floats();
  const Tensor stored =
      store_blocks({.rows = levels.shape()[0],
                    .depth = levels.shape()[1],
                    .block_size = block_size_of(node),
                    .levels = levels.to_ints(),
                    .scales = scales,
                    .zero_points = node.has(2) ? by_rows(2).to_floats() : std::vector<float>(scales.size())});
  const ValueId weights = b.transpose(b.constant(stored.decoded()), order);
  b.note_packed(weights, stored);
  return weights;
}

ValueId dequantize(ImportBuilder& b, const SourceNode& node) {
  accept_float_type(node, "output_dtype");
  const bool is_known = node.is_constant(0) && node.is_constant(1) && (!node.has(2) || node.is_constant(2));
  if (block_size_of(node) > 0 && is_known && b.rank(node[0]) == 2) return dequantize_matrix(b, node);
  return b.dequantize(node[0], linear_parameters(b, node));
}

/// The first `count` numbers of each row of a uint8 tensor, whose rows are filled up to whole bytes or blocks.
std::vector<int64_t> unpack_rows(const Tensor& packed, int64_t rows, int64_t count, int32_t bits) {
  const int64_t row_bytes = packed.elements() / rows;
  require(packed.type().dtype == DType::kUint8 && packed.elements() % rows == 0 && row_bytes * 8 >= count * bits,
          "the packed weights or zero points do not match K, N and bits");
  const NarrowInteger number{.bits = bits, .is_signed = false};
  std::vector<int64_t> values;
  values.reserve(rows * count);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t index = 0; index < count; ++index)
      values.push_back(number.read(packed.data<uint8_t>() + row * row_bytes, index));
  }
  return values;
}

/// They are floats, or packed like the levels. Without them, the middle level stands for zero.
std::vector<float> packed_zero_points(const SourceNode& node, size_t input, const WeightBlocks& blocks, int32_t bits) {
  std::vector<float> zero_points(blocks.scales.size(), static_cast<float>(1 << (bits - 1)));
  if (!node.has(input)) return zero_points;
  const Tensor& given = node.constant(input);
  if (given.type().is_real()) return given.to_floats();
  zero_points.clear();
  for (const int64_t level : unpack_rows(given, blocks.rows, ceil_div(blocks.depth, blocks.block_size), bits))
    zero_points.push_back(static_cast<float>(level));
  return zero_points;
}

ValueId matmul_in_blocks(ImportBuilder& b, const SourceNode& node) {
  enum Input : uint8_t { kInput, kLevels, kScales, kZeroPoints, kGroupIndices, kBias };
  node.ignore("accuracy_level");  // It allows less exact arithmetic, and does not demand it.
  if (node.has(kGroupIndices)) unsupported("g_idx is not supported; quantize without reordering (desc_act)");
  const auto bits = static_cast<int32_t>(node.integer("bits", 4));
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits=", bits, " is not supported; use 2, 4 or 8");
  WeightBlocks blocks{.rows = node.required<int64_t>("N"),
                      .depth = node.required<int64_t>("K"),
                      .block_size = block_size_of(node),
                      .scales = node.constant(kScales).to_floats()};
  require(blocks.rows >= 1 && blocks.depth >= 1 && blocks.depth <= limits::kDimension && blocks.block_size >= 1,
          "N, K or block_size is out of range");
  blocks.levels = unpack_rows(node.constant(kLevels), blocks.rows, blocks.depth, bits);
  blocks.zero_points = packed_zero_points(node, kZeroPoints, blocks, bits);
  return lower_fully_connected(b, node[kInput], b.constant(store_blocks(blocks)), node.optional(kBias));
}

/// Looks up rows of a table in blocks, which stays packed.
ValueId gather_in_blocks(ImportBuilder& b, const SourceNode& node) {
  enum Input : uint8_t { kTable, kIndices, kScales, kZeroPoints };
  const Tensor& table = node.constant(kTable);
  const bool has_blocks_along_rows = table.type().rank() == 2 && resolve_axis(node.integer("gather_axis", 0), 2) == 0 &&
                                     resolve_axis(node.integer("quantize_axis", 1), 2) == 1;
  if (!has_blocks_along_rows) unsupported("only the rows of a matrix can be looked up, with blocks along them");
  // A uint8 table holds several levels in each byte. Those of an int4 or uint4 one have been widened already.
  const bool is_in_bytes = !node.narrow_types.contains(kTable);
  const auto bits = static_cast<int32_t>(node.integer("bits", 4));
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits=", bits, " is not supported; use 2, 4 or 8");
  WeightBlocks blocks{.rows = table.shape()[0],
                      .depth = table.shape()[1] * (is_in_bytes ? 8 / bits : 1),
                      .block_size = node.integer("block_size", 128),
                      .scales = node.constant(kScales).to_floats()};
  require(blocks.rows >= 1 && blocks.block_size >= 1 && blocks.block_size <= limits::kDimension,
          "the table is empty, or block_size is out of range");
  blocks.levels = is_in_bytes ? unpack_rows(table, blocks.rows, blocks.depth, bits) : table.to_ints();
  blocks.zero_points = is_in_bytes             ? packed_zero_points(node, kZeroPoints, blocks, bits)
                       : node.has(kZeroPoints) ? node.constant(kZeroPoints).to_floats()
                                               : std::vector<float>(blocks.scales.size());
  return lower_standard(b, "Gather", {b.constant(store_blocks(blocks)), node[kIndices]});
}

/// The 4-bit codes of bitsandbytes are unevenly spaced, so the weights become floats.
ValueId matmul_in_codes(ImportBuilder& b, const SourceNode& node) {
  // FP4 has a sign and eight magnitudes. NF4 has quantiles of the normal distribution (Dettmers et al., 2023).
  constexpr std::array<float, 8> kFp4Magnitudes{0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F};
  constexpr std::array<float, 16> kNf4{
      -1.0F,      -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0.0F,
      0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F,  0.44070983F,  0.562617F,    0.72295684F,  1.0F};
  node.expect("transB", 1);
  node.ignore("training_mode");
  const bool is_normal = node.required<int64_t>("quant_type") == 1;
  const TensorType type{.dtype = DType::kFloat32, .shape = {node.required<int64_t>("N"), node.required<int64_t>("K")}};
  type.validate();
  const int64_t block_size = block_size_of(node);
  const Tensor& codes = node.constant(1);
  const std::vector<float> scales = node.constant(2).to_floats();
  require(codes.type().dtype == DType::kUint8 && codes.elements() == ceil_div(type.elements(), 2) && block_size >= 1 &&
              std::ssize(scales) == ceil_div(type.elements(), block_size),
          "the packed weights or their scales do not match K, N and block_size");
  std::vector<float> weights(type.elements());
  for (int64_t index = 0; index < type.elements(); ++index) {
    const uint8_t pair = codes.data<uint8_t>()[index / 2];
    const size_t code = index % 2 == 0 ? pair / 16 : pair % 16;
    const float fp4 = code < 8 ? kFp4Magnitudes[code] : -kFp4Magnitudes[code - 8];
    weights[index] = (is_normal ? kNf4[code] : fp4) * scales[index / block_size];
  }
  return lower_fully_connected(b, node[0], b.constant(Tensor::of_floats(type.shape, weights)), kAbsent);
}

}  // namespace

ValueId quant_input(ImportBuilder& b, const SourceNode& node, size_t input, ValueId data, int64_t axis) {
  if (!node.has(input)) return b.scalar(0);
  const ValueId values = b.to_float(node[input]);
  if (b.type(values).elements() == 1) return b.reshape(values, {});
  if (b.rank(values) > 1) return values;  // For a batch of matrices, it has the rank of the data.
  const int64_t rank = b.rank(data);
  Shape shape(rank - resolve_axis(axis, rank), 1);
  shape[0] = b.shape(data)[resolve_axis(axis, rank)];
  return b.reshape(values, shape);
}

ImportRules quantization_rules() {
  constexpr const char* kQuantizeLimits = "Integers of up to 16 bits. Only 8-bit activations reach the integer kernels";
  return {
      {"DequantizeLinear", 3, dequantize, "Integers"},
      {"QuantizeLinear", 3, quantize, kQuantizeLimits},
      {"com.microsoft.DequantizeLinear", 3, dequantize, "Integers"},
      {"com.microsoft.GatherBlockQuantized", 4, gather_in_blocks,
       "Rows of a matrix of integers. An index must be in range"},
      {"com.microsoft.MatMulBnb4", 3, matmul_in_codes, "The weights become floats"},
      {"com.microsoft.MatMulNBits", 6, matmul_in_blocks, "2, 4 or 8 bits, without g_idx"},
      {"com.microsoft.QuantizeLinear", 3, quantize, kQuantizeLimits},
  };
}

}  // namespace omf
