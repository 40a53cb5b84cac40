#include "quantizer/prune/refit.h"

#include <algorithm>

#include "optimizer/builder.h"
#include "quantizer/fitting/moments.h"
#include "quantizer/fitting/patch_rows.h"
#include "quantizer/fitting/weight_trials.h"
#include "quantizer/lockstep_run.h"

namespace omf {
namespace {

/// A layer of one of the two graphs, when their runs have come to it.
class ObservedLayer {
 public:
  /// Its sums are those of `channels` only.
  ObservedLayer(const Graph& graph, const Node& layer, const LockstepRun& run, std::vector<int64_t> channels)
      : layer_(layer), run_(run), geometry_(graph.geometry(layer)), channels_(std::move(channels)) {
    weights_ = rows_of(matrix_of(*graph.constant(layer.inputs[Layer::kWeights]), geometry_.depth()), channels_);
    bias_ = columns_of(matrix_of(*graph.constant(layer.inputs[Layer::kBias]), geometry_.out_channels), channels_);
    transposed_weights_ = transpose_of(weights_);
  }

  struct Rows {
    RowMatrix patches;
    RowMatrix sums;  ///< With the bias and the residual: what goes into the activation.
  };

  /// For the samples [first, end). Both graphs draw the same pixels if they are given the same `unknowns`.
  Rows observe(size_t first, size_t end, int64_t unknowns, const Workers& workers) const {
    const auto pixels_of = [&](size_t sample) {
      return draw_pixels(geometry_.out_pixels(), unknowns, sample, run_.sample_count());
    };
    const int64_t per_sample = std::ssize(pixels_of(first));
    const int64_t count = per_sample * static_cast<int64_t>(end - first);
    const ValueId residual = layer_.input(Layer::kResidual);
    Rows rows{.patches = RowMatrix(count, geometry_.depth()), .sums = RowMatrix::Zero(count, bias_.size())};
    for (size_t sample = first; sample < end; ++sample) {
      const std::vector<int64_t> pixels = pixels_of(sample);
      const int64_t top = per_sample * static_cast<int64_t>(sample - first);
      rows.patches.middleRows(top, per_sample) =
          patch_rows(geometry_, run_.tensor(sample, layer_.inputs[Layer::kInput]).data<float>(), pixels);
      if (residual == kAbsent) continue;
      const Tensor added = run_.tensor(sample, residual).decoded();
      rows.sums.middleRows(top, per_sample) =
          columns_of(pixel_rows(added.data<float>(), geometry_.out_channels, pixels), channels_);
    }
    rows.sums += multiply(rows.patches, transposed_weights_, workers);
    for (int64_t row = 0; row < count; ++row) rows.sums.row(row) += bias_;
    return rows;
  }

  const LayerGeometry& geometry() const { return geometry_; }
  const RowMatrix& weights() const { return weights_; }
  const RowVector& bias() const { return bias_; }

 private:
  const Node& layer_;
  const LockstepRun& run_;
  LayerGeometry geometry_;
  std::vector<int64_t> channels_;
  RowMatrix weights_, transposed_weights_;
  RowVector bias_;
};

/// Ridge regression of the student's errors on its patches. What it finds is added to the weights, so where the samples
/// say little, those stay as they are.
void refit_layer(Graph& graph, Node& node, const ObservedLayer& student, const ObservedLayer& teacher, size_t samples,
                 const Workers& workers) {
  // The right amount is the ratio of the error that no weights can remove to the error that some can. The weights have
  // made up for the removed channels already, so the two are taken to be about equal.
  constexpr float kShrinkage = 1;
  constexpr size_t kSamplesPerBatch = 16;
  const int64_t inputs = student.geometry().depth();
  const int64_t outputs = student.geometry().out_channels;

  Moments moments(inputs, workers);
  RowMatrix cross = RowMatrix::Zero(outputs, inputs);
  RowVector error_sums = RowVector::Zero(outputs);
  float count = 0;
  for (size_t first = 0; first < samples; first += kSamplesPerBatch) {
    const size_t end = std::min(samples, first + kSamplesPerBatch);
    const ObservedLayer::Rows found = student.observe(first, end, inputs, workers);
    const RowMatrix errors = teacher.observe(first, end, inputs, workers).sums - found.sums;
    moments.add(found.patches);
    cross += multiply(transpose_of(errors), found.patches, workers);
    for (int64_t row = 0; row < errors.rows(); ++row) error_sums += errors.row(row);
    count += static_cast<float>(errors.rows());
  }
  moments.finish();
  if (!moments.is_usable() || !cross.allFinite()) return;

  const RowVector mean_patch = moments.mean();
  for (int64_t output = 0; output < outputs; ++output) cross.row(output) -= error_sums[output] * mean_patch;
  const RowMatrix change = divide(cross / count, moments.damped_covariance(/*centred=*/true, kShrinkage), workers);
  RowMatrix bias = student.bias();
  for (int64_t output = 0; output < outputs; ++output) {
    bias(0, output) += error_sums[output] / count - change.row(output).dot(mean_patch);
  }
  const Shape shape = graph.shape(node.inputs[Layer::kWeights]);
  set_constant(graph, node, Layer::kWeights, tensor_of(student.weights() + change, shape));
  set_constant(graph, node, Layer::kBias, tensor_of(bias, {outputs}));
}

bool can_refit(const Graph& graph, const Node& node) {
  if (!is_dense_layer(graph, node)) return false;
  const LayerGeometry geometry = graph.geometry(node);
  return !geometry.transposed && geometry.depth() <= Moments::kMostInputs && geometry.out_pixels() > 0;
}

}  // namespace

void refit_layers(Graph& pruned, const Graph& original, const ChannelGroups& groups, const ChannelSelection& selection,
                  const FittingSamples& samples, const Workers& workers) {
  // The live tensors of both graphs, for all the samples, are in memory at once. The last layers have the most weights
  // and the fewest pixels, so samples are worth much.
  constexpr int64_t kMemoryBytes = int64_t{2} << 30;
  const int64_t bytes_per_sample = LockstepRun::bytes_per_sample(original) + LockstepRun::bytes_per_sample(pruned);
  const SampleSet used = samples.spread(std::max<int64_t>(kMemoryBytes / bytes_per_sample, 1));
  LockstepRun teacher_run(original, used, workers);
  LockstepRun student_run(pruned, used, workers);

  std::vector<bool> differs(original.values.size());
  for (size_t position = 0; position < original.nodes.size(); ++position) {
    const Node& before = original.nodes[position];
    Node& node = pruned.nodes[position];
    const ValueId result = node.output();
    const bool is_affected =
        std::ranges::any_of(before.inputs, [&](ValueId id) { return id != kAbsent && differs[id]; });
    for (const ValueId id : node.outputs) differs[id] = is_affected || pruned.shape(id) != original.shape(id);

    if (is_affected && can_refit(pruned, node)) {
      const std::vector<int64_t> all = iota(pruned.type(result).channels());
      const ObservedLayer teacher(original, before, teacher_run,
                                  groups.axes[result] ? groups.kept_indices(result, selection) : all);
      refit_layer(pruned, node, ObservedLayer(pruned, node, student_run, all), teacher, used.size(), workers);
    }
    teacher_run.advance(before);
    student_run.advance(node);
    if (workers.progress) workers.progress("refitting layers", position + 1, original.nodes.size());
  }
}

}  // namespace omf
