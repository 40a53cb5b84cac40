#include <cfloat>

#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using B = BinaryKind;
using Reduction = std::function<ValueId(Builder&, ValueId x, const Shape& axes)>;

ValueId drop_axes(Builder& b, const SourceNode& node, ValueId reduced, Shape axes) {
  if (node.flag("keepdims", true)) return reduced;
  Shape shape = b.shape(reduced);
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) shape.erase(shape.begin() + axis);
  return b.reshape(reduced, shape);
}

ImportRule reduction(const char* op_type, const Reduction& reduce) {
  return {op_type, 2, [reduce](Builder& b, const SourceNode& node) {
            Shape axes = resolve_axes(node.list("axes", 1, node.op_type == "ReduceSum" ? 13 : 18).value_or(Shape{}),
                                      b.rank(node[0]));
            if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = iota(b.rank(node[0]));
            return drop_axes(b, node, reduce(b, node[0], axes), axes);
          }};
}

ImportRule reduction(const char* op_type, ReduceKind kind) {
  return reduction(op_type,
                   [kind](Builder& b, ValueId x, const Shape& axes) { return lower_reduce(b, kind, x, axes); });
}

/// A reduction whose steps only make sense on floats.
ImportRule real_reduction(const char* op_type, const Reduction& reduce) {
  return reduction(op_type, [reduce](Builder& b, ValueId x, const Shape& axes) {
    return b.cast(reduce(b, b.cast(x, DType::kFloat32), axes), b.type(x).dtype);
  });
}

ValueId sum_of_squares(Builder& b, ValueId x, const Shape& axes) {
  return lower_reduce(b, ReduceKind::kSum, b.binary(B::kMul, x, x), axes);
}

ValueId sum_of_magnitudes(Builder& b, ValueId x, const Shape& axes) {
  const ValueId magnitudes = widened(b, x, [&](ValueId wide) {
    return b.type(wide).is_real() ? b.unary(UnaryKind::kAbs, wide)
                                  : b.binary(B::kMax, wide, b.binary(B::kMul, wide, b.scalar(-1, DType::kInt64)));
  });
  return lower_reduce(b, ReduceKind::kSum, magnitudes, axes);
}

ValueId euclidean_length(Builder& b, ValueId x, const Shape& axes) {
  return b.unary(UnaryKind::kSqrt, sum_of_squares(b, x, axes));
}

ValueId log_sum_exp(Builder& b, ValueId x, const Shape& axes) {
  const ValueId peak = b.unary(UnaryKind::kClip, lower_reduce(b, ReduceKind::kMax, x, axes), -FLT_MAX, FLT_MAX);
  const ValueId total = lower_reduce(b, ReduceKind::kSum, b.unary(UnaryKind::kExp, b.binary(B::kSub, x, peak)), axes);
  return b.binary(B::kAdd, b.unary(UnaryKind::kLog, total), peak);
}

ImportRule global_pool(const char* op_type, ReduceKind kind) {
  return {op_type, 1, [kind](Builder& b, const SourceNode& node) {
            require(b.rank(node[0]) >= 3, "the input has no spatial axis");
            return b.add(Reduce{kind, {2, b.rank(node[0]) - 2}}, {node[0]});
          }};
}

ValueId as_float_or_int64(Builder& b, ValueId x) { return b.type(x).is_real() ? x : b.cast(x, DType::kInt64); }

ValueId arg_extreme(Builder& b, const SourceNode& node) {
  const TopK op{resolve_axis(node.integer("axis", 0), b.rank(node[0])), 1, node.op_type == "ArgMax",
                node.flag("select_last_index")};
  return drop_axes(b, node, b.add_all(op, {as_float_or_int64(b, node[0])})[1], {op.axis});
}

Results top_k(Builder& b, const SourceNode& node) {
  node.ignore("sorted");  // Sorted results also serve where any order would do.
  const TopK op{resolve_axis(node.integer("axis", -1), b.rank(node[0])),
                node.opset < 10 ? node.required<int64_t>("k") : node.constant_int(1), node.flag("largest", true)};
  const std::vector<ValueId> results = b.add_all(op, {as_float_or_int64(b, node[0])});
  return {{b.cast(results[0], b.type(node[0]).dtype), results[1]}};
}

ValueId cumulative_sum(Builder& b, const SourceNode& node) {
  const CumSum op{resolve_axis(node.constant_int(1), b.rank(node[0])), node.flag("exclusive"), node.flag("reverse")};
  return widened(b, node[0], [&](ValueId x) { return b.add(op, {x}); });
}

ValueId lp_normalization(Builder& b, const SourceNode& node) {
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) unsupported("p=", order, " is not supported");
  const ValueId norm = (order == 1 ? sum_of_magnitudes : euclidean_length)(
      b, node[0], {resolve_axis(node.integer("axis", -1), b.rank(node[0]))});
  // A zero vector stays zero.
  return b.binary(B::kDiv, node[0], b.unary(UnaryKind::kClip, norm, FLT_MIN, kInfinity));
}

}  // namespace

ValueId widened(Builder& b, ValueId x, const std::function<ValueId(ValueId)>& lower) {
  return b.cast(lower(as_float_or_int64(b, x)), b.type(x).dtype);
}

ValueId lower_reduce(Builder& b, ReduceKind kind, ValueId x, Shape axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  // An integer mean has to round once, at the end.
  const bool divides_last = kind == ReduceKind::kMean && !b.type(x).is_real();
  const auto reduce = [&](ValueId value) {
    for (auto first = axes.begin(); first != axes.end();) {
      const auto last =
          std::adjacent_find(first, axes.end(), [](int64_t axis, int64_t next) { return next != axis + 1; });
      const auto end = last == axes.end() ? last : last + 1;
      value = b.add(Reduce{divides_last ? ReduceKind::kSum : kind, {*first, end - first}}, {value});
      first = end;
    }
    return divides_last ? b.binary(B::kDiv, value, b.ints({product(permuted(b.shape(x), axes))})) : value;
  };
  if (!b.type(x).is_real() && (kind == ReduceKind::kMax || kind == ReduceKind::kMin) &&
      product(permuted(b.shape(x), axes)) == 0) {
    unsupported("the extreme of no integers is not supported");
  }
  return widened(b, x, reduce);
}

ImportRules reduction_rules() {
  return {
      {"ArgMax", 1, arg_extreme},
      {"ArgMin", 1, arg_extreme},
      {"CumSum", 2, cumulative_sum},
      global_pool("GlobalAveragePool", ReduceKind::kMean),
      global_pool("GlobalMaxPool", ReduceKind::kMax),
      {"LpNormalization", 1, lp_normalization},
      reduction("ReduceL1", sum_of_magnitudes),
      real_reduction("ReduceL2", euclidean_length),
      real_reduction("ReduceLogSumExp", log_sum_exp),
      reduction("ReduceMax", ReduceKind::kMax),
      reduction("ReduceMean", ReduceKind::kMean),
      reduction("ReduceMin", ReduceKind::kMin),
      reduction("ReduceProd", ReduceKind::kProd),
      reduction("ReduceSum", ReduceKind::kSum),
      reduction("ReduceSumSquare", sum_of_squares),
      {"TopK", 2, top_k},
  };
}

}  // namespace omf
