// The ONNX form of each core operator. An operator without one does not compile.

#include <cmath>

#include "converter/export/onnx_values.h"
#include "optimizer/builder.h"
#include "optimizer/gelu.h"

namespace omf {
namespace {

using Attributes = OnnxWriter::Attributes;
using Names = OnnxWriter::Names;

int64_t flag(bool value) { return value ? 1 : 0; }

const char* onnx_name(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::kAdd:
      return "Add";
    case BinaryKind::kSub:
      return "Sub";
    case BinaryKind::kMul:
      return "Mul";
    case BinaryKind::kDiv:
      return "Div";
    case BinaryKind::kMin:
      return "Min";
    case BinaryKind::kMax:
      return "Max";
    case BinaryKind::kPRelu:
      return "PRelu";
    case BinaryKind::kPow:
      return "Pow";
    case BinaryKind::kMod:
    case BinaryKind::kFmod:
      return "Mod";
    case BinaryKind::kEqual:
      return "Equal";
    case BinaryKind::kLess:
      return "Less";
    case BinaryKind::kLessOrEqual:
      return "LessOrEqual";
  }
  internal_error("unknown binary operator");
}

const char* onnx_name(Coordinates coordinates) {
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      return "half_pixel";
    case Coordinates::kAsymmetric:
      return "asymmetric";
    case Coordinates::kAlignCorners:
      return "align_corners";
    case Coordinates::kHalfPixelSymmetric:
      unsupported("Resize: this mode needs a newer opset than is written");
  }
  internal_error("unknown coordinates");
}

const char* grid_sample_mode(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::kNearest:
      return "nearest";
    case Interpolation::kLinear:
      return "bilinear";
    case Interpolation::kCubic:
      return "bicubic";
  }
  internal_error("unknown interpolation");
}

const char* onnx_name(GridSample::Border border) {
  switch (border) {
    case GridSample::Border::kZeros:
      return "zeros";
    case GridSample::Border::kEdge:
      return "border";
    case GridSample::Border::kReflect:
      return "reflection";
  }
  internal_error("unknown border");
}

/// For each position of a window, how many of its taps lie in an axis of `length`. Where none does, the sum is 0 and
/// this is 1.
Tensor cells_per_window(const Window& window, int64_t length) {
  std::vector<float> counts(window.output_extent(length));
  for (int64_t position = 0; position < std::ssize(counts); ++position) {
    int64_t inside = 0;
    for (int64_t tap = 0; tap < window.size; ++tap) {
      const int64_t index = position * window.stride + tap * window.dilation - window.pad_before;
      if (index >= 0 && index < length) ++inside;
    }
    counts[position] = static_cast<float>(std::max<int64_t>(inside, 1));
  }
  return Tensor::of_floats({std::ssize(counts)}, counts);
}

struct OperatorWriter {
  const Operation& operation;
  OnnxValues& values;
  OnnxWriter& w;
  /// That of the first computed operand with the result's rank, which operators follow where they can.
  Shape order = leading_order();

  TensorId in(size_t operand) const { return operand < operation.inputs.size() ? operation.inputs[operand] : kAbsent; }
  TensorId out(size_t result = 0) const { return operation.outputs[result]; }
  const TensorType& type(size_t operand) const { return values.type(in(operand)); }
  const Shape& result_shape() const { return values.type(out()).shape; }

  /// For what ATC's parser refuses, or would read as something else.
  void refuse_for_ascend(const char* detail) const {
    if (values.dialect() == OnnxDialect::kAscend) unsupported(name_of(operation.op), detail, " has no mapping to ATC");
  }

  Shape leading_order() const {
    for (const TensorId id : operation.inputs) {
      if (id != kAbsent && !values.tensors[id].constant && values.type(id).rank() == values.type(out()).rank())
        return values.order_of(id);
    }
    return values.natural(out());
  }
  /// Where one of our axes lies in the ONNX tensor.
  int64_t place_of(int64_t axis) const { return inverse(order)[axis]; }
  Shape places_of(const AxisRange& axes) const {
    Shape places = iota(axes.count);
    for (int64_t& place : places) place = place_of(axes.first + place);
    return places;
  }

  /// An operand with its axes in `order`.
  std::string aligned(size_t operand) const { return values.read(in(operand), order); }
  std::string natural(size_t operand) const { return in(operand) == kAbsent ? "" : values.read(in(operand)); }
  /// Runtimes implement few operators on small integers.
  std::string widened(size_t operand) const {
    return type(operand).is_real() ? aligned(operand) : w.cast(aligned(operand), DType::kInt64);
  }
  std::string narrowed(const std::string& x) const {
    return values.type(out()).is_real() ? x : w.cast(x, values.type(out()).dtype);
  }
  /// Takes a result whose axes are in `order`.
  void follow(const std::string& result) const { values.write(out(), result, order); }
  /// For an operator that means the same in ONNX, on operands with their axes as we have them.
  void write_as_is(const char* op_type, const Attributes& attributes = {}) const {
    Names inputs;
    for (size_t operand = 0; operand < operation.inputs.size(); ++operand) inputs.push_back(natural(operand));
    values.write(out(), w.add(op_type, inputs, attributes));
  }

  void layer(OnnxLayer kind, const Activation& activation) const {
    write_onnx_layer(operation, kind, activation, values, w);
  }
  void operator()(const Conv2d& op) const { layer(OnnxLayer::kConv, op.activation); }
  void operator()(const ConvTranspose2d& op) const { layer(OnnxLayer::kConvTranspose, op.activation); }
  void operator()(const FullyConnected& op) const { layer(OnnxLayer::kGemm, op.activation); }

  void operator()(const MatMul& /*op*/) const { write_as_is("MatMul"); }
  void operator()(const Unary& op) const { follow(write_activation(op.function, aligned(0), w)); }
  void operator()(const Convert& /*op*/) const { follow(aligned(0)); }
  void operator()(const Where& /*op*/) const { follow(narrowed(w.add("Where", {aligned(0), widened(1), widened(2)}))); }

  void operator()(const Binary& op) const {
    const std::string a = widened(0);
    const std::string b = widened(1);
    if (op.kind == BinaryKind::kMod && type(0).is_real()) {
      // On floats, ONNX's Mod has only the sign of `a`.
      const std::string quotient = w.add("Floor", {w.add("Div", {a, b})});
      return follow(write_activation(op.activation, w.add("Sub", {a, w.add("Mul", {b, quotient})}), w));
    }
    const std::string result = w.add(onnx_name(op.kind), {a, b},
                                     op.kind == BinaryKind::kFmod ? Attributes{{"fmod", flag(true)}} : Attributes{});
    follow(op.compares() ? result : narrowed(write_activation(op.activation, result, w)));
  }

  void operator()(const Cast& op) const {
    std::string x = aligned(0);
    if (type(0).is_real() && (op.to == DType::kInt8 || op.to == DType::kUint8)) {
      // Ours saturates, and ONNX leaves that open.
      const bool is_signed = op.to == DType::kInt8;
      x = write_activation(Activation::clip(is_signed ? INT8_MIN : 0, is_signed ? INT8_MAX : UINT8_MAX), x, w);
    }
    follow(w.cast(x, op.to));
  }

  /// For Ascend a quantized tensor is held as floats, so a model's own integer tensors are converted by arithmetic.
  void reinterpret_by_arithmetic(const Reinterpret& op) const {
    const bool dequantizes = op.to == DType::kFloat32;
    const Encoding& encoding = values.type(dequantizes ? out() : in(0)).encoding;
    const bool is_signed = (dequantizes ? type(0).dtype : op.to) == DType::kInt8;
    const std::string zero = w.scalar(static_cast<float>(encoding.zero_point - (is_signed ? kInt8LevelShift : 0)));
    const std::string scale = w.scalar(encoding.scale());
    std::string x = aligned(0);
    if (dequantizes) {
      x = w.add("Mul", {w.add("Sub", {w.cast(x, DType::kFloat32), zero}), scale});
    } else {
      x = w.cast(w.add("Add", {w.add("Round", {w.add("Div", {x, scale})}), zero}), op.to);
    }
    values.set_stored(out(), x, order);
  }

  void operator()(const Reinterpret& op) const {
    if (values.dialect() == OnnxDialect::kAscend) return reinterpret_by_arithmetic(op);
    std::string x = values.stored(in(0), order);
    if ((op.to == DType::kInt8) != (type(0).dtype == DType::kInt8)) {
      const bool to_signed = op.to == DType::kInt8;
      x = w.cast(w.add("Add", {w.cast(x, DType::kFloat32), w.scalar(to_signed ? -kInt8LevelShift : kInt8LevelShift)}),
                 to_signed ? DType::kInt8 : DType::kUint8);
    }
    values.set_stored(out(), x, order);
  }

  /// ONNX Runtime refuses padding that is as large as the kernel, even where a dilation makes the window larger.
  static bool has_wide_padding(const Pool2d& op) {
    const auto is_wide = [](const Window& window) {
      return std::max(window.pad_before, window.pad_after) >= window.size;
    };
    return is_wide(op.rows) || is_wide(op.cols);
  }
  static bool is_dilated(const Pool2d& op) { return op.rows.dilation != 1 || op.cols.dilation != 1; }

  static Attributes window_attributes(const Pool2d& op) {
    Attributes attributes{
        {"kernel_shape", Shape{op.rows.size, op.cols.size}},
        {"strides", Shape{op.rows.stride, op.cols.stride}},
        {"pads", Shape{op.rows.pad_before, op.cols.pad_before, op.rows.pad_after, op.cols.pad_after}}};
    if (is_dilated(op)) attributes["dilations"] = Shape{op.rows.dilation, op.cols.dilation};
    return attributes;
  }

  void pool(const char* op_type, const Pool2d& op, const std::string& x) const {
    values.write(out(), w.add(op_type, {x}, window_attributes(op)), kChannelsFirst);
  }

  void operator()(MaxPool2d op) const {
    std::string x = values.read(in(0), kChannelsFirst);
    if (has_wide_padding(op)) {
      const Shape pads{0, 0, op.rows.pad_before, op.cols.pad_before, 0, 0, op.rows.pad_after, op.cols.pad_after};
      x = w.add("Pad", {x, w.ints(pads), w.scalar(-kInfinity)});
      op.rows.pad_before = op.rows.pad_after = op.cols.pad_before = op.cols.pad_after = 0;
    }
    pool("MaxPool", op, x);
  }

  /// The opsets that are written have no dilated average, and ONNX Runtime takes no padding as large as the window.
  /// Those pools are a depthwise convolution of ones, divided by how many cells of each window lie in the input.
  void operator()(const AveragePool2d& op) const {
    const std::string x = values.read(in(0), kChannelsFirst);
    if (!is_dilated(op) && !has_wide_padding(op)) return pool("AveragePool", op, x);
    const Shape& input = type(0).shape;
    const Shape kernel{input[3], 1, op.rows.size, op.cols.size};
    Attributes attributes = window_attributes(op);
    attributes["group"] = input[3];
    const std::string ones = w.constant(Tensor::of_floats(kernel, std::vector<float>(product(kernel), 1)));
    const std::string sums = w.add("Conv", {x, ones}, attributes);
    const std::string rows = w.constant(cells_per_window(op.rows, input[1]).reshaped({result_shape()[1], 1}));
    const std::string cells = w.add("Mul", {rows, w.constant(cells_per_window(op.cols, input[2]))});
    values.write(out(), w.add("Div", {sums, cells}), kChannelsFirst);
  }

  void operator()(const Resize& op) const {
    if (op.antialias) unsupported("Resize: this mode needs a newer opset than is written");
    const bool is_default_cubic = op.cubic_coefficient == Resize{}.cubic_coefficient && !op.exclude_outside;
    if (op.interpolation == Interpolation::kCubic && !is_default_cubic)
      refuse_for_ascend(" with a cubic_coeff_a or exclude_outside of its own");
    // Runtimes resize only the last two of four axes.
    const bool direct = order.size() == 4 && place_of(op.axis) >= 2;
    const AxisSplit split(permuted(type(0).shape, order), place_of(op.axis));
    Shape shape = direct ? permuted(type(0).shape, order) : Shape{1, split.outer, split.length, split.inner};
    Names inputs{values.read(in(0), order, shape), ""};
    const int64_t axis = direct ? place_of(op.axis) : 2;
    if (scale_follows_from_sizes(op, type(0).shape)) {
      shape[axis] = op.size;
      inputs.insert(inputs.end(), {"", w.ints(shape)});
    } else {
      std::vector<float> scales(4, 1);
      scales[axis] = op.scale;
      inputs.push_back(w.constant(Tensor::of_floats({4}, scales)));
    }
    const Attributes attributes{{"mode", op.interpolation == Interpolation::kCubic ? "cubic" : "linear"},
                                {"coordinate_transformation_mode", onnx_name(op.coordinates)},
                                {"cubic_coeff_a", op.cubic_coefficient},
                                {"exclude_outside", flag(op.exclude_outside)}};
    values.write(out(), w.add("Resize", inputs, attributes), order, !direct);
  }

  void operator()(const GridSample& op) const {
    w.need_opset(16);
    const Attributes attributes{{"mode", grid_sample_mode(op.interpolation)},
                                {"padding_mode", onnx_name(op.border)},
                                {"align_corners", flag(op.align_corners)}};
    values.write(out(), w.add("GridSample", {values.read(in(0), kChannelsFirst), natural(1)}, attributes),
                 kChannelsFirst);
  }

  void operator()(const NonMaxSuppression& op) const {
    const std::string rows = w.add(
        "NonMaxSuppression",
        {natural(0), natural(1), w.ints({op.max_per_class}), w.scalar(op.iou_threshold), w.scalar(op.score_threshold)},
        {{"center_point_box", flag(op.centered)}});
    // What follows was typed for a fixed number of rows, so the spare ones are added back.
    const std::string shape = w.add("Shape", {rows});
    const std::string pads =
        w.add("Concat", {w.ints({0, 0}), w.add("Sub", {w.ints(result_shape()), shape})}, {{"axis", int64_t{0}}});
    values.write(out(), w.reshape(w.add("Pad", {rows, pads}), result_shape()));
    values.write(out(1), w.add("Gather", {shape, w.constant(Tensor::of_ints({}, {0}))}));
  }

  void operator()(const Transpose& op) const { values.transpose(out(), in(0), op.order); }
  void operator()(const Reshape& op) const {
    values.set_stored(out(), w.reshape(values.stored(in(0), values.natural(in(0))), op.shape), values.natural(out()));
  }
  void operator()(const Broadcast& op) const {
    values.set_stored(out(), w.add("Expand", {values.stored(in(0), order), w.ints(permuted(op.shape, order))}), order);
  }

  void operator()(const Slice& op) const {
    Shape ends;
    for (const int64_t axis : order) {
      const int64_t end = op.starts[axis] + op.shape[axis] * op.steps[axis];
      // An open end is the same at every input shape.
      const bool is_open = end >= type(0).shape[axis];
      ends.push_back(end < 0 ? INT64_MIN : (is_open ? INT32_MAX : end));
    }
    const Names inputs{values.stored(in(0), order), w.ints(permuted(op.starts, order)), w.ints(ends),
                       w.ints(iota(std::ssize(order))), w.ints(permuted(op.steps, order))};
    values.set_stored(out(), w.add("Slice", inputs), order);
  }

  void operator()(const Pad& op) const {
    Shape pads = permuted(op.before, order);
    for (const int64_t axis : order) pads.push_back(op.after[axis]);
    follow(w.add("Pad", {aligned(0), w.ints(pads), natural(1)}));
  }

  void operator()(const Concat& op) const {
    Names parts;
    for (size_t operand = 0; operand < operation.inputs.size(); ++operand) parts.push_back(aligned(operand));
    follow(w.add("Concat", parts, {{"axis", place_of(op.axis)}}));
  }

  void operator()(const Gather& op) const {
    const bool follows = type(1).rank() == 1;
    const Shape from = follows ? values.order_of(in(0)) : values.natural(in(0));
    const std::string picked =
        w.add("Gather", {values.stored(in(0), from), natural(1)}, {{"axis", inverse(from)[op.axis]}});
    values.set_stored(out(), picked, follows ? from : values.natural(out()));
  }
  void operator()(const GatherElements& op) const { write_as_is("GatherElements", {{"axis", op.axis}}); }
  void operator()(const GatherND& op) const {
    if (op.batch_axes != 0) refuse_for_ascend(" with batch_dims");
    write_as_is("GatherND", {{"batch_dims", op.batch_axes}});
  }

  void scatter(const char* op_type, ScatterMode mode, Attributes attributes) const {
    switch (mode) {
      case ScatterMode::kReplace:
        break;
      case ScatterMode::kAdd:
      case ScatterMode::kMul:
        w.need_opset(16);
        attributes["reduction"] = mode == ScatterMode::kAdd ? "add" : "mul";
        break;
      case ScatterMode::kMin:
      case ScatterMode::kMax:
        unsupported(op_type, ": min and max need a newer opset than is written");
    }
    write_as_is(op_type, attributes);
  }
  void operator()(const ScatterElements& op) const { scatter("ScatterElements", op.mode, {{"axis", op.axis}}); }
  void operator()(const ScatterND& op) const {
    if (op.mode == ScatterMode::kMul) refuse_for_ascend(" that multiplies");
    scatter("ScatterND", op.mode, {});
  }

  void operator()(const Reduce& op) const {
    const Shape axes = places_of(op.axes);
    if (op.kind == ReduceKind::kMean && order.size() == 4 && axes == Shape{2, 3} && type(0).is_real())
      return follow(w.add("GlobalAveragePool", {aligned(0)}));
    follow(op.kind == ReduceKind::kSum ? w.add("ReduceSum", {aligned(0), w.ints(axes)})
                                       : w.add(name_of(op.kind), {aligned(0)}, {{"axes", axes}}));
  }

  void operator()(const Normalize& op) const {
    const auto mean = [&](const std::string& x) { return w.add("ReduceMean", {x}, {{"axes", places_of(op.axes)}}); };
    const std::string x = aligned(0);
    const std::string centred = w.add("Sub", {x, mean(x)});
    const std::string variance = mean(w.add("Mul", {centred, centred}));
    std::string y = w.add("Div", {centred, w.add("Sqrt", {w.add("Add", {variance, w.scalar(op.epsilon)})})});
    if (in(Normalize::kGain) != kAbsent) y = w.add("Mul", {y, aligned(Normalize::kGain)});
    follow(in(Normalize::kShift) != kAbsent ? w.add("Add", {y, aligned(Normalize::kShift)}) : y);
  }

  void operator()(const Softmax& op) const {
    follow(w.add(op.logarithm ? "LogSoftmax" : "Softmax", {aligned(0)}, {{"axis", place_of(op.axis)}}));
  }

  void operator()(const CumSum& op) const {
    follow(w.add("CumSum", {aligned(0), w.constant(Tensor::of_ints({}, {place_of(op.axis)}))},
                 {{"exclusive", flag(op.exclusive)}, {"reverse", flag(op.reverse)}}));
  }

  void operator()(const TopK& op) const {
    const std::string x = natural(0);
    Names results;
    if (op.count == 1) {
      const std::string index = w.add(op.largest ? "ArgMax" : "ArgMin", {x},
                                      {{"axis", op.axis}, {"select_last_index", flag(op.last_of_equals)}});
      results = {w.add("GatherElements", {x, index}, {{"axis", op.axis}}), index};
    } else {
      results = w.add_all("TopK", {x, w.ints({op.count})}, {{"axis", op.axis}, {"largest", flag(op.largest)}}, 2);
    }
    for (const size_t result : {0, 1}) values.write(out(result), results[result]);
  }

  void operator()(const Attention& /*op*/) const { internal_error("unfuse() leaves no Attention"); }
  void operator()(const If& /*op*/) const { unsupported("If has no mapping to ONNX"); }
  void operator()(const Loop& /*op*/) const { unsupported("Loop has no mapping to ONNX"); }

  /// The input is projected already, so ONNX's input weights are the identity.
  void operator()(const Recurrent& op) const {
    const bool lstm = op.cell == Recurrent::Cell::kLstm;
    const int64_t gates = type(Recurrent::kWeights).shape[0];
    // Written out, that matrix would be four times the size of the real weights.
    const Tensor numbers = Tensor::of_ints({gates}, iota(gates), DType::kInt32);
    const std::string diagonal = w.add("Equal", {w.constant(numbers.reshaped({1, gates, 1})), w.constant(numbers)});
    const auto one_direction = [&](size_t operand) {
      return in(operand) == kAbsent ? "" : w.add("Unsqueeze", {natural(operand), w.ints({0})});
    };
    const std::string biases =
        w.add("Concat", {w.constant(Tensor::zeros({DType::kFloat32, {1, gates}})), one_direction(Recurrent::kBias)},
              {{"axis", int64_t{1}}});
    const std::string lengths =
        in(Recurrent::kLengths) == kAbsent ? "" : w.cast(natural(Recurrent::kLengths), DType::kInt32);
    Names inputs{natural(0), w.cast(diagonal, DType::kFloat32), one_direction(Recurrent::kWeights), biases,
                 lengths,    one_direction(Recurrent::kHidden)};
    if (lstm) inputs.insert(inputs.end(), {one_direction(Recurrent::kCell), one_direction(Recurrent::kPeepholes)});
    Attributes attributes{{"hidden_size", gates / op.gates()}, {"direction", op.reverse ? "reverse" : "forward"}};
    if (!lstm) attributes["linear_before_reset"] = flag(op.cell == Recurrent::Cell::kGruResetAfter);
    const Names results = w.add_all(lstm ? "LSTM" : "GRU", inputs, attributes, lstm ? 3 : 2);
    for (size_t result = 0; result < results.size(); ++result)
      values.write(out(result), w.reshape(results[result], values.type(out(result)).shape));
  }
};

}  // namespace

std::string write_activation(const Activation& function, const std::string& x, OnnxWriter& w) {
  const auto with = [&](const char* op_type, const std::string& value, float operand) {
    return w.add(op_type, {value, w.scalar(operand)});
  };
  // x * (1 + gate) / 2, for a gate from -1 to 1.
  const auto gated = [&](const std::string& signed_gate) {
    return with("Mul", w.add("Mul", {x, with("Add", signed_gate, 1)}), 0.5F);
  };
  const auto bound = [&](float value) { return std::isinf(value) ? "" : w.scalar(value); };
  switch (function.kind) {
    case UnaryKind::kIdentity:
      return x;
    case UnaryKind::kClip:
      return function.alpha == 0 && function.beta == kInfinity
                 ? w.add("Relu", {x})
                 : w.add("Clip", {x, bound(function.alpha), bound(function.beta)});
    case UnaryKind::kLeakyRelu:
    case UnaryKind::kElu:
      return w.add(name_of(function.kind), {x}, {{"alpha", function.alpha}});
    case UnaryKind::kHardSigmoid:
      return w.add("HardSigmoid", {x}, {{"alpha", function.alpha}, {"beta", function.beta}});
    case UnaryKind::kHardSwish:
      return w.add("Mul",
                   {x, write_activation({.kind = UnaryKind::kHardSigmoid, .alpha = 1.0F / 6, .beta = 0.5F}, x, w)});
    case UnaryKind::kSilu:
      return w.add("Mul", {x, w.add("Sigmoid", {x})});
    case UnaryKind::kGelu:
      return gated(w.add("Erf", {with("Div", x, M_SQRT2)}));
    case UnaryKind::kGeluTanh: {
      const std::string cubic = w.add("Add", {x, with("Mul", with("Pow", x, 3), static_cast<float>(kGeluTanhCubic))});
      return gated(w.add("Tanh", {with("Mul", cubic, static_cast<float>(kGeluTanhScale))}));
    }
    case UnaryKind::kSigmoid:
    case UnaryKind::kTanh:
    case UnaryKind::kErf:
    case UnaryKind::kExp:
    case UnaryKind::kSqrt:
    case UnaryKind::kReciprocal:
    case UnaryKind::kNeg:
    case UnaryKind::kAbs:
    case UnaryKind::kSoftplus:
    case UnaryKind::kLog:
    case UnaryKind::kSin:
    case UnaryKind::kCos:
    case UnaryKind::kFloor:
    case UnaryKind::kCeil:
    case UnaryKind::kRound:
    case UnaryKind::kSign:
    case UnaryKind::kTan:
    case UnaryKind::kAsin:
    case UnaryKind::kAcos:
    case UnaryKind::kAtan:
    case UnaryKind::kSinh:
    case UnaryKind::kCosh:
    case UnaryKind::kAsinh:
    case UnaryKind::kAcosh:
    case UnaryKind::kAtanh:
      return w.add(name_of(function.kind), {x});  // ONNX has these under the same names.
  }
  internal_error("unknown activation");
}

void write_onnx_operation(const Operation& operation, OnnxValues& values, OnnxWriter& writer) {
  std::visit(OperatorWriter{operation, values, writer}, operation.op);
}

}  // namespace omf
