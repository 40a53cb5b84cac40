#include <set>

#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/tflite/rules.h"

namespace omf::tflite {
namespace {

ImportRule reduction(const char* name, ReduceKind kind) {
  return {name, [kind](Builder& b, const SourceOperator& op) {
            const ValueId x = op[0];
            std::set<int64_t> listed;  // An axis may be there twice.
            for (const int64_t axis : op.ints(1)) {
              if (b.rank(x) > 0) listed.insert(resolve_axis(axis, b.rank(x)));
            }
            const Shape axes(listed.begin(), listed.end());
            const ValueId reduced = lower_reduce(b, kind, x, axes);
            return op.options(&schema::Operator::options_as_Reduce).keeps_axes() ? reduced
                                                                                 : erase_axes(b, reduced, axes);
          }};
}

ImportRule arg_extreme(const char* name, bool largest) {
  return {name, [largest](Builder& b, const SourceOperator& op) {
            const ValueId x = widen(b, op[0]);
            const TopK best{.axis = resolve_axis(op.integer(1), b.rank(x)), .count = 1, .largest = largest};
            return b.cast(erase_axes(b, b.add_all(best, {x})[1], {best.axis}), op.result_dtype());
          }};
}

Results top_k(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const TopK best{.axis = resolve_axis(-1, b.rank(x)), .count = op.integer(1)};
  const std::vector<ValueId> results = b.add_all(best, {widen(b, x)});
  return {{b.cast(results[0], b.type(x).dtype), b.cast(results[1], computed_dtype(*op.output_tensors.back()))}};
}

ValueId cumulative_sum(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_CumSum);
  const ValueId x = op[0];
  const CumSum sums{
      .axis = resolve_axis(op.integer(1), b.rank(x)), .exclusive = options.exclusive(), .reverse = options.reverse()};
  return widened(b, x, [&](ValueId wide) { return b.add(sums, {wide}); });
}

ValueId softmax(Builder& b, const SourceOperator& op) {
  const float beta = op.options(&schema::Operator::options_as_Softmax).beta();
  ValueId x = op[0];
  if (beta != 1) x = b.binary(BinaryKind::kMul, x, b.scalar(beta));
  return b.add(Softmax{.axis = resolve_axis(-1, b.rank(x))}, {x});
}

ValueId log_softmax(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  return b.add(Softmax{.axis = resolve_axis(-1, b.rank(x)), .logarithm = true}, {x});
}

ValueId l2_normalize(Builder& b, const SourceOperator& op) {
  constexpr float kShortestLength = 1e-6F;  // TFLite's, which keeps a zero vector zero.
  const ValueId x = op[0];
  const ValueId length = euclidean_length(b, x, {resolve_axis(-1, b.rank(x))});
  const ValueId unit = b.binary(BinaryKind::kDiv, x, b.unary(UnaryKind::kClip, length, kShortestLength, kInfinity));
  return activated(b, unit, op.options(&schema::Operator::options_as_L2Norm).activation());
}

}  // namespace

ImportRules reduction_rules() {
  return {
      arg_extreme("ARG_MAX", true),
      arg_extreme("ARG_MIN", false),
      reduction("MEAN", ReduceKind::kMean),
      reduction("REDUCE_ALL", ReduceKind::kMin),
      reduction("REDUCE_ANY", ReduceKind::kMax),
      reduction("REDUCE_MAX", ReduceKind::kMax),
      reduction("REDUCE_MIN", ReduceKind::kMin),
      reduction("REDUCE_PROD", ReduceKind::kProd),
      reduction("SUM", ReduceKind::kSum),
      {"CUMSUM", cumulative_sum},
      {"L2_NORMALIZATION", l2_normalize},
      {"LOG_SOFTMAX", log_softmax},
      {"SOFTMAX", softmax},
      {"TOPK_V2", top_k},
  };
}

}  // namespace omf::tflite
