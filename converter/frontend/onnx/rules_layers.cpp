// Convolutions, pools and matrix products. Spatial operators are NHWC in the core, so they are wrapped in transposes.

#include <array>

#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

/// The window attributes of a 1-D or 2-D operator, as rows and columns.
struct Windows {
  std::array<Window, 2> axes;
  AutoPad auto_pad;

  Windows(const SourceNode& node, const Shape& kernel)
      : auto_pad(node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kExplicit},
                                                   {"", AutoPad::kExplicit},
                                                   {"VALID", AutoPad::kValid},
                                                   {"SAME_UPPER", AutoPad::kSameUpper},
                                                   {"SAME_LOWER", AutoPad::kSameLower}})) {
    const size_t count = node.graph->shape(node[0]).size() - 2;
    const auto list = [&](const char* name, const Shape& fallback, int64_t least) {
      Shape values = node.find<Shape>(name).value_or(fallback);
      const auto in_range = [&](int64_t value) { return value >= least && value <= limits::kWindowExtent; };
      require(values.size() == fallback.size() && std::ranges::all_of(values, in_range), name, " ", to_string(values),
              " is not valid here");
      return values;
    };
    require(kernel.size() == count && list("kernel_shape", kernel, 1) == kernel,
            "kernel_shape does not match the weights or the input");
    const Shape strides = list("strides", Shape(count, 1), 1);
    const Shape dilations = list("dilations", Shape(count, 1), 1);
    Shape pads = list("pads", Shape(2 * count, 0), 0);
    if (auto_pad != AutoPad::kExplicit) pads.assign(2 * count, 0);
    for (size_t i = 0; i < count; ++i)
      axes[2 - count + i] = {kernel[i], strides[i], dilations[i], pads[i], pads[count + i]};
  }

  bool same() const { return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower; }

  /// Shares `total` between the two ends. The odd cell goes last only for SAME_UPPER.
  void share_padding(Window& window, int64_t total) const {
    const int64_t smaller = total >> 1;
    window.pad_before = auto_pad == AutoPad::kSameUpper ? smaller : total - smaller;
    window.pad_after = total - window.pad_before;
  }

  void resolve_same_padding(const Shape& nhwc) {
    for (size_t axis = 0; same() && axis < 2; ++axis) {
      Window& window = axes[axis];
      const int64_t input = nhwc[axis + 1];
      share_padding(window,
                    std::max<int64_t>(0, (ceil_div(input, window.stride) - 1) * window.stride + window.span() - input));
    }
  }
};

/// Weights that a quantized model gave as integers go back to being those integers.
ValueId restore_integers(ImportBuilder& b, ValueId source, ValueId arranged) {
  const auto known = b.weight_scales.find(source);
  if (known == b.weight_scales.end()) return arranged;
  const TensorType type{DType::kFloat32, b.shape(arranged), Encoding::int8(known->second)};
  if (known->second.size() != 1 && std::ssize(known->second) != type.shape[0]) return arranged;
  std::vector<int8_t> integers;
  const int64_t depth = product(type.shape, 1);
  for (const float weight : b.graph().constant(arranged)->to_floats()) {
    const float scale = type.encoding.scale(std::ssize(integers) / depth);
    integers.push_back(static_cast<int8_t>(round_saturate(weight / scale, -128, 127)));
    if (static_cast<float>(integers.back()) * scale != weight) return arranged;
  }
  return b.constant(Tensor::copy_of(type, integers.data()));
}

ValueId add_layer(ImportBuilder& b, const Op& op, ValueId x, ValueId source_weights, ValueId arranged) {
  const ValueId bias = b.constant(Tensor::zeros({DType::kFloat32, {b.shape(arranged)[0]}}));
  return b.add(op, {x, restore_integers(b, source_weights, arranged), bias});
}

/// The bias is an Add of its own, which fuses into the layer if it is constant.
ValueId finish_convolution(Builder& b, const SourceNode& node, ValueId sums) {
  if (node.has(2)) sums = b.binary(BinaryKind::kAdd, sums, b.reshape(node[2], {b.type(sums).channels()}));
  return to_channels_first(b, sums, b.rank(node[0]));
}

Shape kernel_of(const SourceNode& node) {
  const Shape& weights = node.constant(1).shape();
  require(weights.size() == node.graph->shape(node[0]).size(), "the weights and the input differ in rank");
  return {weights.begin() + 2, weights.end()};
}

ValueId convolution(ImportBuilder& b, const SourceNode& node) {
  const ValueId x = to_channels_last(b, node[0]);
  Windows windows(node, kernel_of(node));
  windows.resolve_same_padding(b.shape(x));
  const Conv2d op{{{}, windows.axes[0], windows.axes[1], node.integer("group", 1)}};
  return finish_convolution(b, node, add_layer(b, op, x, node[1], to_channels_last(b, node[1])));
}

ValueId transposed_convolution(ImportBuilder& b, const SourceNode& node) {
  const ValueId x = to_channels_last(b, node[0]);
  const Shape kernel = kernel_of(node);
  Windows windows(node, kernel);
  const Shape extra = node.find<Shape>("output_padding").value_or(Shape(kernel.size()));
  const auto wanted = node.find<Shape>("output_shape");
  require(extra.size() == kernel.size() && (!wanted || wanted->size() >= kernel.size()),
          "output_padding or output_shape has the wrong length");
  for (size_t back = 1; back <= kernel.size(); ++back) {
    Window& window = windows.axes[2 - back];
    const int64_t input = b.shape(x)[3 - back];
    const int64_t appended = std::clamp<int64_t>(extra[extra.size() - back], 0, limits::kDimension);
    const int64_t full = (input - 1) * window.stride + window.span() + appended;
    if (wanted || windows.same()) {
      const int64_t size =
          wanted ? std::clamp<int64_t>((*wanted)[wanted->size() - back], 0, limits::kDimension) : input * window.stride;
      if (!wanted && size > full)
        unsupported("auto_pad with a stride larger than the kernel is ambiguous; give explicit pads");
      windows.share_padding(window, std::max<int64_t>(0, full - size));
      window.pad_after -= std::max<int64_t>(0, size - full);
    }
    window.pad_after -= appended;
  }
  // ONNX keeps the weights as [I, O / groups, kH, kW].
  const int64_t groups = node.integer("group", 1);
  const Shape& w = b.shape(node[1]);
  require(groups >= 1 && w[0] % groups == 0, "the input channels do not divide into ", groups, " groups");
  const ValueId grouped = b.transpose(b.reshape(node[1], {groups, w[0] / groups, w[1], product(kernel)}), {0, 2, 3, 1});
  const ValueId weights =
      b.reshape(grouped, {groups * w[1], windows.axes[0].size, windows.axes[1].size, w[0] / groups});
  const ConvTranspose2d op{{{}, windows.axes[0], windows.axes[1], groups}};
  return finish_convolution(b, node, add_layer(b, op, x, node[1], weights));
}

/// Pads the end for a last, partial window, unless that would start beyond the input.
int64_t ceiling_padding(const Window& window, int64_t input) {
  const int64_t slack = input + window.pad_before + window.pad_after - window.span();
  const int64_t last_start = round_up(std::max<int64_t>(slack, 0), window.stride);
  return last_start < input + window.pad_before ? last_start - slack : 0;
}

ValueId pool(Builder& b, const SourceNode& node) {
  if (node.wants(1)) unsupported("the indices of the maxima are not supported; export without return_indices");
  node.ignore("storage_order");
  ValueId x = b.cast(to_channels_last(b, node[0]), DType::kFloat32);
  Windows windows(node, node.required<Shape>("kernel_shape"));
  windows.resolve_same_padding(b.shape(x));
  auto& [rows, cols] = windows.axes;
  const bool ceiling = node.flag("ceil_mode");
  if (ceiling && windows.auto_pad == AutoPad::kValid)
    unsupported("ceil_mode with auto_pad=VALID is ambiguous; give explicit pads");
  const int64_t extra_rows = ceiling ? ceiling_padding(rows, b.shape(x)[1]) : 0;
  const int64_t extra_cols = ceiling ? ceiling_padding(cols, b.shape(x)[2]) : 0;
  const bool averages = node.op_type == "AveragePool";
  if (averages && node.flag("count_include_pad") && (rows.padded() || cols.padded())) {
    x = b.add(Pad{{0, rows.pad_before, cols.pad_before, 0}, {0, rows.pad_after, cols.pad_after, 0}}, {x, b.scalar(0)});
    rows.pad_before = rows.pad_after = cols.pad_before = cols.pad_after = 0;
  }
  rows.pad_after += extra_rows;
  cols.pad_after += extra_cols;
  const bool global = !rows.padded() && !cols.padded() && rows.size == b.shape(x)[1] && cols.size == b.shape(x)[2] &&
                      rows.span() == rows.size && cols.span() == cols.size;
  const Op op = global     ? Op(Reduce{averages ? ReduceKind::kMean : ReduceKind::kMax, {1, 2}})
                : averages ? Op(AveragePool2d{{rows, cols}})
                           : Op(MaxPool2d{{rows, cols}});
  return to_channels_first(b, b.cast(b.add(op, {x}), b.type(node[0]).dtype), b.rank(node[0]));
}

ValueId gemm(ImportBuilder& b, const SourceNode& node) {
  const auto operand = [&](size_t input, const char* transposed) {
    check_rank(b.type(node[input]), 2);
    const ValueId matrix = node.flag(transposed) ? b.transpose(node[input], {1, 0}) : node[input];
    if (b.weight_scales.contains(node[input])) b.weight_scales[matrix] = b.weight_scales[node[input]];
    return matrix;
  };
  const auto scaled = [&](ValueId x, const char* name) {
    const float factor = node.real(name, 1);
    return factor == 1 ? x : b.binary(BinaryKind::kMul, x, b.scalar(factor));
  };
  const ValueId left = operand(0, "transA");
  const ValueId product = scaled(lower_matmul(b, left, operand(1, "transB")), "alpha");
  return node.real("beta", 1) != 0 && node.has(2) ? b.binary(BinaryKind::kAdd, product, scaled(node[2], "beta"))
                                                  : product;
}

ValueId insert_axis(Builder& b, ValueId x, int64_t from_end) {
  Shape shape = b.shape(x);
  shape.insert(shape.end() - from_end, 1);
  return b.reshape(x, shape);
}

ValueId erase_axis(Builder& b, ValueId x, int64_t from_end) {
  Shape shape = b.shape(x);
  shape.erase(shape.end() - 1 - from_end);
  return b.reshape(x, shape);
}

}  // namespace

ValueId to_channels_last(Builder& b, ValueId x) {
  if (b.rank(x) != 3 && b.rank(x) != 4)
    unsupported("only 1-D and 2-D windows are supported, and the input is ", to_string(b.type(x)));
  return b.transpose(b.rank(x) == 3 ? insert_axis(b, x, 1) : x, {0, 2, 3, 1});
}

ValueId to_channels_first(Builder& b, ValueId x, int64_t rank) {
  const ValueId result = b.transpose(x, {0, 3, 1, 2});
  return rank == 3 ? erase_axis(b, result, 1) : result;
}

ValueId lower_matmul(ImportBuilder& b, ValueId left, ValueId right) {
  require(b.rank(left) >= 1 && b.rank(right) >= 1, "cannot multiply scalars as matrices");
  if (b.rank(right) == 1) return erase_axis(b, lower_matmul(b, left, insert_axis(b, right, 0)), 0);
  if (b.rank(left) == 1) return erase_axis(b, lower_matmul(b, insert_axis(b, left, 1), right), 1);
  const Shape& matrix = b.shape(right);
  const size_t rank = matrix.size();
  require(b.type(left).channels() == matrix[rank - 2], "cannot multiply ", to_string(b.shape(left)), " by ",
          to_string(matrix));
  if (!b.type(left).is_real()) {
    const ValueId rows = insert_axis(b, left, 0);
    const ValueId terms = b.binary(BinaryKind::kMul, rows, insert_axis(b, right, 2));
    return erase_axis(b, lower_reduce(b, ReduceKind::kSum, terms, {b.rank(terms) - 2}), 1);
  }
  if (b.graph().constant(right) == nullptr || product(matrix, 0, rank - 2) != 1 || product(matrix) == 0)
    return b.add(MatMul{}, {left, right});
  const ValueId weights = b.transpose(b.reshape(right, {matrix[rank - 2], matrix[rank - 1]}), {1, 0});
  const ValueId result = add_layer(b, FullyConnected{}, left, right, weights);
  return b.reshape(result, MatMul::infer(b.graph().operands({left, right}))[0].shape);
}

ImportRules layer_rules() {
  return {
      {"AveragePool", 1, pool, "1-D and 2-D"},
      {"Conv", 3, convolution, "1-D and 2-D, constant weights"},
      {"ConvTranspose", 3, transposed_convolution, "1-D and 2-D, constant weights"},
      {"Gemm", 3, gemm},
      {"MatMul", 2, [](ImportBuilder& b, const SourceNode& node) { return lower_matmul(b, node[0], node[1]); }},
      {"MaxPool", 1, pool, "1-D and 2-D, without indices"},
  };
}

}  // namespace omf
