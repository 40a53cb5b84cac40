#include "quantizer/sensitivity/adjoints.h"

#include <numeric>
#include <utility>

#include "quantizer/sensitivity/graph_adjoint.h"

namespace omf {
namespace {

/// The derivatives that can be written in our own operators. Each gives the gradient of one operand, before any
/// broadcasting is undone, or kAbsent.
class Derivatives {
 public:
  Derivatives(GraphAdjoint& adjoint, const Graph& graph, const Node& node, size_t operand)
      : adjoint_(adjoint),
        build_(adjoint.builder()),
        graph_(graph),
        node_(node),
        operand_(operand),
        gradient_(adjoint.gradient()) {}

  ValueId operator()(const Unary& unary) {
    if (unary.function.is_identity()) return gradient_;
    // A central difference serves every function. Those that explode near zero need a step that shrinks there.
    constexpr float kStep = 0.01F;
    const ValueId x = input(0);
    const bool is_steep_at_zero = node_.precision_need(0) == PrecisionNeed::kTinyValues;
    const ValueId step = is_steep_at_zero ? times(x, kStep) : build_.scalar(kStep);
    const ValueId rise = minus(build_.add(unary, {plus(x, step)}), build_.add(unary, {minus(x, step)}));
    const ValueId result = times(gradient_, over(rise, times(step, 2.0F)));
    return is_steep_at_zero ? finite_part(result) : result;
  }

  ValueId operator()(const Binary& binary) {
    const bool is_first = operand_ == 0;
    switch (binary.kind) {
      case BinaryKind::kAdd:
        return gradient_;
      case BinaryKind::kSub:
        return is_first ? gradient_ : times(gradient_, -1.0F);
      case BinaryKind::kMul:
        return times(gradient_, input(is_first ? 1 : 0));
      case BinaryKind::kDiv:
        return finite_part(over(is_first ? gradient_ : times(times(gradient_, result()), -1.0F), input(1)));
      case BinaryKind::kMin:
      case BinaryKind::kMax:
        return where_chosen();
      case BinaryKind::kPRelu: {
        if (!is_first) return kAbsent;
        const ValueId is_negative = build_.binary(BinaryKind::kLess, input(0), build_.scalar(0));
        return build_.add(Where{}, {is_negative, times(gradient_, input(1)), gradient_});
      }
      case BinaryKind::kPow:
        return is_first ? finite_part(times(times(gradient_, input(1)), over(result(), input(0)))) : kAbsent;
      case BinaryKind::kMod:
      case BinaryKind::kFmod:
        return is_first ? gradient_ : kAbsent;
      case BinaryKind::kEqual:
      case BinaryKind::kLess:
      case BinaryKind::kLessOrEqual:
        return kAbsent;
    }
    internal_error("unknown kind of Binary");
  }

  ValueId operator()(const Where& where) {
    const ValueId zero = build_.scalar(0);
    return build_.add(where, {input(0), operand_ == 1 ? gradient_ : zero, operand_ == 1 ? zero : gradient_});
  }

  ValueId operator()(const Broadcast& /*broadcast*/) const { return gradient_; }
  ValueId operator()(const Transpose& transpose) { return build_.transpose(gradient_, inverse(transpose.order)); }

  ValueId operator()(const Concat& concat) {
    int64_t start = 0;
    for (size_t part = 0; part < operand_; ++part) start += graph_.shape(node_.inputs[part])[concat.axis];
    return build_.slice(gradient_, concat.axis, start, operand_shape()[concat.axis]);
  }

  ValueId operator()(const MatMul& product) {
    if (operand_ == 0) return build_.add(product, {gradient_, transposed(input(1))});
    return build_.add(product, {transposed(input(0)), gradient_});
  }

  ValueId operator()(const Reduce& reduce) {
    const auto length = static_cast<float>(reduce.axes.split(operand_shape()).length);
    switch (reduce.kind) {
      case ReduceKind::kSum:
        return build_.broadcast(gradient_, operand_shape());
      case ReduceKind::kMean:
        return build_.broadcast(times(gradient_, 1 / length), operand_shape());
      case ReduceKind::kMax:
      case ReduceKind::kMin:
        return where_chosen();
      case ReduceKind::kProd:
        return finite_part(over(times(gradient_, result()), input(0)));
    }
    internal_error("unknown kind of Reduce");
  }

  ValueId operator()(const Softmax& softmax) {
    const auto sum = [&](ValueId x) { return reduced(ReduceKind::kSum, {.first = softmax.axis}, x); };
    const ValueId y = result();
    if (softmax.logarithm) return minus(gradient_, times(build_.unary(UnaryKind::kExp, y), sum(gradient_)));
    return times(y, minus(gradient_, sum(times(gradient_, y))));
  }

  ValueId operator()(const Normalize& normalize) {
    if (operand_ != Normalize::kInput) return kAbsent;
    const auto mean = [&](ValueId x) { return reduced(ReduceKind::kMean, normalize.axes, x); };
    const ValueId x = input(Normalize::kInput);
    const ValueId centred = minus(x, mean(x));
    const ValueId variance = plus(mean(times(centred, centred)), build_.scalar(normalize.epsilon));
    const bool has_gain = node_.input(Normalize::kGain) != kAbsent;
    const ValueId gained = has_gain ? times(gradient_, input(Normalize::kGain)) : gradient_;
    // Neither an offset nor a common factor of the input changes the result, so the gradient has no part in those.
    const ValueId along_input = times(centred, over(mean(times(gained, centred)), variance));
    return over(minus(minus(gained, mean(gained)), along_input), build_.unary(UnaryKind::kSqrt, variance));
  }

  template <class OtherOperator>
  ValueId operator()(const OtherOperator& /*other*/) const {
    return kAbsent;
  }

 private:
  ValueId input(size_t operand) { return adjoint_.forward(node_.inputs[operand]); }
  ValueId result() { return adjoint_.forward(node_.output()); }
  const Shape& operand_shape() const { return graph_.shape(node_.inputs[operand_]); }

  ValueId plus(ValueId a, ValueId b) { return build_.binary(BinaryKind::kAdd, a, b); }
  ValueId minus(ValueId a, ValueId b) { return build_.binary(BinaryKind::kSub, a, b); }
  ValueId times(ValueId a, ValueId b) { return build_.binary(BinaryKind::kMul, a, b); }
  ValueId times(ValueId a, float factor) { return times(a, build_.scalar(factor)); }
  ValueId over(ValueId a, ValueId b) { return build_.binary(BinaryKind::kDiv, a, b); }
  ValueId reduced(ReduceKind kind, AxisRange axes, ValueId x) {
    return build_.add(Reduce{.kind = kind, .axes = axes}, {x});
  }
  ValueId transposed(ValueId matrices) {
    Shape order = iota(build_.rank(matrices));
    std::swap(order[order.size() - 2], order.back());
    return build_.transpose(matrices, order);
  }
  ValueId only_where(ValueId condition, ValueId x) { return build_.add(Where{}, {condition, x, build_.scalar(0)}); }
  /// For a maximum or a minimum.
  ValueId where_chosen() { return only_where(build_.binary(BinaryKind::kEqual, input(operand_), result()), gradient_); }
  /// One NaN would spread to the gradient of everything in front of it.
  ValueId finite_part(ValueId x) {
    return only_where(build_.binary(BinaryKind::kLess, build_.unary(UnaryKind::kAbs, x), build_.scalar(kInfinity)), x);
  }

  GraphAdjoint& adjoint_;
  Builder& build_;
  const Graph& graph_;
  const Node& node_;
  size_t operand_;
  ValueId gradient_;
};

/// For an operator that picks elements of its first operand at fixed places. Running it on numbered elements shows
/// where each comes from.
Adjoint picking_adjoint(const Graph& graph, const Node& node) {
  constexpr int64_t kLargestExactFloat = 1 << 24;
  const TensorType& type = graph.type(node.inputs[0]);
  if (type.elements() >= kLargestExactFloat) return {};
  std::vector<float> numbers(type.elements());
  std::iota(numbers.begin(), numbers.end(), 1.0F);
  std::vector<Tensor> operands{Tensor::of_floats(type.shape, numbers)};
  for (size_t operand = 1; operand < node.inputs.size(); ++operand) {
    const Tensor* constant = graph.constant(node.inputs[operand]);
    if (constant == nullptr) return {};
    // Padding comes from nowhere, and so gets the number 0.
    operands.push_back(node.role(operand) == OperandRole::kIndices ? *constant : Tensor::zeros(constant->type()));
  }
  return [type, sources = apply_operator(node.op, operands)](const Tensor& gradient, const std::vector<Tensor>&) {
    return accumulated(type, [&](float* sums) {
      const int64_t count = sources.elements();
      for (int64_t index = 0; index < count; ++index) {
        const auto number = static_cast<int32_t>(sources.data<float>()[index]);
        if (number > 0) sums[number - 1] += gradient.data<float>()[index];
      }
    });
  };
}

}  // namespace

Adjoint make_adjoint(const Graph& graph, const Node& node, size_t operand) {
  if (node.outputs.size() != 1 || !graph.type(node.output()).is_real()) return {};
  if (node.is_layer() && operand == Layer::kInput) return layer_adjoint(graph, node);
  if (node.as<MaxPool2d>() != nullptr) return max_pool_adjoint(graph, node);
  if (node.as<AveragePool2d>() != nullptr) return average_pool_adjoint(graph, node);
  if (node.as<Resize>() != nullptr) return resize_adjoint(graph, node);
  const bool is_residual = node.is_layer() && operand == Layer::kResidual;
  if (is_residual || node.as<Reshape>() != nullptr) {
    return [shape = graph.shape(node.inputs[operand])](const Tensor& gradient, const std::vector<Tensor>&) {
      return gradient.reshaped(shape);
    };
  }

  GraphAdjoint adjoint(graph, node);
  const ValueId result = std::visit(Derivatives(adjoint, graph, node, operand), node.op);
  if (result != kAbsent) return adjoint.finish(result, node.inputs[operand]);
  const bool picks_elements = operand == 0 && graph.value_rule(node) == ValueRule::kCopied;
  return picks_elements ? picking_adjoint(graph, node) : Adjoint();
}

}  // namespace omf
