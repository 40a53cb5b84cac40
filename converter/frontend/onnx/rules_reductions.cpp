#include <cfloat>

#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using B = BinaryKind;
using Reduction = std::function<ValueId(Builder&, ValueId x, const Shape& axes)>;

ValueId drop_axes(Builder& b, const SourceNode& node, ValueId reduced, const Shape& axes) {
  return node.flag("keepdims", true) ? reduced : erase_axes(b, reduced, axes);
}

ImportRule reduction(const char* op_type, const Reduction& reduce) {
  return {op_type, 2, [reduce](Builder& b, const SourceNode& node) {
            const Shape axes = reduced_axes(node);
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

ImportRule global_pool(const char* op_type, ReduceKind kind) {
  return {op_type, 1, [kind](Builder& b, const SourceNode& node) {
            require(b.rank(node[0]) >= 3, "the input has no spatial axis");
            return b.add(Reduce{.kind = kind, .axes = {.first = 2, .count = b.rank(node[0]) - 2}}, {node[0]});
          }};
}

ValueId arg_extreme(Builder& b, const SourceNode& node) {
  const TopK op{.axis = resolve_axis(node.integer("axis", 0), b.rank(node[0])),
                .count = 1,
                .largest = node.op_type == "ArgMax",
                .last_of_equals = node.flag("select_last_index")};
  return drop_axes(b, node, b.add_all(op, {widen(b, node[0])})[1], {op.axis});
}

Results top_k(Builder& b, const SourceNode& node) {
  node.ignore("sorted");  // Sorted results also serve where any order would do.
  const TopK op{.axis = resolve_axis(node.integer("axis", -1), b.rank(node[0])),
                .count = node.opset < 10 ? node.required<int64_t>("k") : node.constant_int(1),
                .largest = node.flag("largest", true)};
  const std::vector<ValueId> results = b.add_all(op, {widen(b, node[0])});
  return {{b.cast(results[0], b.type(node[0]).dtype), results[1]}};
}

ValueId cumulative_sum(Builder& b, const SourceNode& node) {
  const CumSum op{.axis = resolve_axis(node.constant_int(1), b.rank(node[0])),
                  .exclusive = node.flag("exclusive"),
                  .reverse = node.flag("reverse")};
  return widened(b, node[0], [&](ValueId x) { return b.add(op, {x}); });
}

/// Multiplies by the element 1 before, then 2, 4 and so on, which takes log2(length) steps.
ValueId cumulative_product(Builder& b, const SourceNode& node) {
  const int64_t axis = resolve_axis(node.constant_int(1), b.rank(node[0]));
  const int64_t length = b.shape(node[0])[axis];
  const bool backwards = node.flag("reverse");
  const auto delayed = [&](Term x, int64_t steps) {
    Pad ones{.before = Shape(b.rank(x.id())), .after = Shape(b.rank(x.id()))};
    (backwards ? ones.after : ones.before)[axis] = steps;
    return Term(b, b.add(ones, {x.slice(axis, backwards ? steps : 0, length - steps).id(), x.like(1.0).id()}));
  };
  Term products(b, node[0]);
  if (node.flag("exclusive") && length > 0) products = delayed(products, 1);
  for (int64_t steps = 1; steps < length; steps *= 2) products = products * delayed(products, steps);
  return products.id();
}

ValueId log_sum(Builder& b, ValueId x, const Shape& axes) {
  return b.unary(UnaryKind::kLog, lower_reduce(b, ReduceKind::kSum, x, axes));
}

ValueId lp_normalization(Builder& b, const SourceNode& node) {
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) unsupported("p=", order, " is not supported");
  const Shape axes{resolve_axis(node.integer("axis", -1), b.rank(node[0]))};
  const ValueId norm = order == 1 ? sum_of_magnitudes(b, node[0], axes) : euclidean_length(b, node[0], axes);
  // A zero vector stays zero.
  return b.binary(B::kDiv, node[0], b.unary(UnaryKind::kClip, norm, FLT_MIN, kInfinity));
}

}  // namespace

Shape reduced_axes(const SourceNode& node) {
  const int64_t rank = node.graph->type(node[0]).rank();
  const int64_t first_opset_with_input = node.op_type == "ReduceSum" ? 13 : 18;
  const Shape axes = resolve_axes(node.list("axes", 1, first_opset_with_input).value_or(Shape{}), rank);
  const bool none_means_all = !node.flag("noop_with_empty_axes");
  return axes.empty() && none_means_all ? iota(rank) : axes;
}

ImportRules reduction_rules() {
  return {
      {"ArgMax", 1, arg_extreme},
      {"ArgMin", 1, arg_extreme},
      {"CumProd", 2, cumulative_product},
      {"CumSum", 2, cumulative_sum},
      global_pool("GlobalAveragePool", ReduceKind::kMean),
      global_pool("GlobalMaxPool", ReduceKind::kMax),
      {"LpNormalization", 1, lp_normalization},
      reduction("ReduceL1", sum_of_magnitudes),
      real_reduction("ReduceL2", euclidean_length),
      real_reduction("ReduceLogSum", log_sum),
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
