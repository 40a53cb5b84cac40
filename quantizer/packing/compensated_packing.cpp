#include "quantizer/packing/compensated_packing.h"

#include <algorithm>

#include "optimizer/builder.h"
#include "quantizer/fitting/moments.h"
#include "quantizer/fitting/patch_rows.h"
#include "quantizer/packing/group_rounding.h"

namespace omf {
namespace {

Moments patch_moments(const Graph& graph, const Node& layer, const LockstepRun& run, const Workers& workers) {
  const LayerGeometry geometry = graph.geometry(layer);
  Moments moments(geometry.depth(), workers);
  for (size_t sample = 0; sample < run.sample_count(); ++sample) {
    const std::vector<int64_t> pixels =
        draw_pixels(geometry.out_pixels(), geometry.depth(), sample, run.sample_count());
    moments.add(patch_rows(geometry, run.tensor(sample, layer.inputs[Layer::kInput]).data<float>(), pixels));
  }
  moments.finish();
  return moments;
}

/// Rounds the inputs in `order` from its last to its first. Row i of `feedback`, the inverse factor of their
/// covariance, says how the error of the i-th is passed on to those before it.
void round_with_feedback(const RowMatrix& weights, const std::vector<int64_t>& order, const RowMatrix& feedback,
                         GroupedLevels& levels, const Workers& workers) {
  // Errors reach the other blocks in one large product, and only their own one by one.
  constexpr int64_t kBlockInputs = 64;
  const int64_t inputs = weights.cols();
  const int64_t outputs = weights.rows();
  // Row i holds the weights of the i-th input until it is rounded, and from then on its errors.
  RowMatrix work = rows_of(transpose_of(weights), order);
  for (int64_t end = inputs; end > 0; end -= kBlockInputs) {
    const int64_t first = std::max<int64_t>(end - kBlockInputs, 0);
    work.middleRows(first, end - first) -= multiply(transpose_of(feedback.block(end, first, inputs - end, end - first)),
                                                    work.bottomRows(inputs - end), workers);
    for (int64_t turn = end - 1; turn >= first; --turn) {
      float* values = work.row(turn).data();
      const float inverse_pivot = 1 / feedback(turn, turn);
      for (int64_t output = 0; output < outputs; ++output) {
        values[output] = (values[output] - levels.round(output, order[turn], values[output])) * inverse_pivot;
      }
      for (int64_t later = first; later < turn; ++later) work.row(later) -= feedback(turn, later) * work.row(turn);
    }
  }
}

}  // namespace

Tensor pack_with_compensation(const Graph& graph, const Node& layer, PackedFormat format, const LockstepRun& run,
                              const Workers& workers) {
  // As for the weights of INT8 layers.
  constexpr float kShrinkage = 0.3F;
  const Tensor& weights = *graph.constant(layer.inputs[Layer::kWeights]);
  const int64_t inputs = graph.geometry(layer).depth();
  if (inputs > Moments::kMostInputs) return GroupedLevels(weights, format).packed();
  const Moments moments = patch_moments(graph, layer, run, workers);
  if (!moments.is_usable()) return GroupedLevels(weights, format).packed();

  const RowMatrix hessian = moments.damped_covariance(/*centred=*/false, kShrinkage);
  const RowVector strengths = hessian.diagonal();
  // The strongest inputs are rounded first, while the most others are left to make up for them.
  std::vector<int64_t> order = iota(inputs);
  std::ranges::stable_sort(order, {}, [&](int64_t input) { return strengths[input]; });
  GroupedLevels levels(weights, format, std::span(strengths.data(), inputs));
  const RowMatrix feedback = inverse_factor(columns_of(rows_of(hessian, order), order), workers);
  round_with_feedback(matrix_of(weights, inputs), order, feedback, levels, workers);
  return levels.packed();
}

}  // namespace omf
