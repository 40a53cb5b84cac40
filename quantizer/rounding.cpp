#include "quantizer/rounding.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <numeric>

#include "quantizer/epsilons.h"
#include "quantizer/sensitivity/profile.h"
#include "quantizer/weights.h"

// The correlations of a layer's inputs are the Gram matrix, the sum of x x' over many patches x, which is the Hessian
// of the squared error of the sums.

namespace omf {
namespace {

/// Correlations are only kept within blocks of at most this many inputs, since time grows with the cube of that.
constexpr int64_t kInputsPerBlock = 320;
/// Each is a run of the model, and more of them would only draw the same number of patches from more places.
constexpr size_t kMostRoundingSamples = 128;
/// The patches of this many samples are in memory at once, and enter the Gram matrices in one product.
constexpr size_t kSamplesPerBatch = 8;

/// From one scale that is tried to the next. It moves a middling INT8 weight by a quarter of a level.
constexpr float kScaleSpacing = 0.005F;

using Matrix = Eigen::MatrixXf;

/// How near a channel's weights come to their levels is chance, and a slightly coarser scale is another draw. With few
/// weights, as in a depthwise layer, the best of some draws is several times better. With many, all are alike.
int64_t scales_to_try(int64_t weights_per_channel) {
  // The last of these is a ninth coarser than the first, which takes back most of what one more draw could gain.
  constexpr int64_t kMostTries = 24;
  // So a channel of a few hundred weights gets two tries, and a longer one only the finest scale.
  constexpr int64_t kWeightsInAllTries = 700;
  return std::clamp<int64_t>(kWeightsInAllTries / std::max<int64_t>(weights_per_channel, 1), 1, kMostTries);
}

/// The upper triangular U with U'U = inverse(hessian). Row i says how to pass on the error of input i.
Matrix error_feedback(const Eigen::MatrixXd& hessian) {
  // Factoring in reverse order gives hessian = R R' with R upper triangular, and U is the inverse of R.
  const Eigen::LLT<Eigen::MatrixXd> reversed(hessian.reverse());
  Eigen::MatrixXd inverse = Eigen::MatrixXd::Identity(hessian.rows(), hessian.cols());
  if (reversed.info() == Eigen::Success) reversed.matrixL().solveInPlace(inverse);
  return inverse.reverse().cast<float>();
}

bool can_compensate(const Graph& graph, const Node& node) {
  if (!node.is_layer() || graph.constant(node.inputs[Layer::kInput]) != nullptr) return false;
  const LayerGeometry geometry = graph.geometry(node);
  return !geometry.transposed && geometry.taps() <= kInputsPerBlock && geometry.out_pixels() > 0;
}

}  // namespace

/// The correlations of one layer's inputs, and the rounding of its weights that follows from them.
class CompensatedRounding::LayerFit {
 public:
  LayerFit(const Graph& graph, const Node& layer, bool bias_takes_mean)
      : node_(layer),
        geometry_(graph.geometry(layer)),
        bias_takes_mean_(bias_takes_mean),
        patch_sum_(Eigen::VectorXd::Zero(geometry_.taps() * geometry_.in_channels)) {
    const int64_t channels = geometry_.group_inputs();
    const int64_t blocks_per_group = std::min(channels, ceil_div(geometry_.depth(), kInputsPerBlock));
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      for (int64_t block = 0; block < blocks_per_group; ++block) {
        add_block(group, channels * block / blocks_per_group, channels * (block + 1) / blocks_per_group);
      }
    }
  }

  const Node& node() const { return node_; }

  void add_patches(const std::vector<DrawnPatches>& batch) {
    const int64_t depth = patch_sum_.size();
    std::vector<float> scaled;  // By the root of their weight, since each enters the Gram matrix twice.
    for (const DrawnPatches& drawn : batch) {
      const int64_t count = std::ssize(drawn.values) / depth;
      const Eigen::Map<const Matrix> patches(drawn.values.data(), depth, count);
      if (bias_takes_mean_) patch_sum_ += drawn.weight * patches.cast<double>().rowwise().sum();
      total_weight_ += drawn.weight * static_cast<double>(count);
      total_squared_weight_ += drawn.weight * drawn.weight * drawn.repeats * static_cast<double>(count);
      const size_t first = scaled.size();
      scaled.resize(first + drawn.values.size());
      Eigen::Map<Matrix>(scaled.data() + first, depth, count) = patches * static_cast<float>(std::sqrt(drawn.weight));
    }
    const Eigen::Map<const Matrix> one_per_column(scaled.data(), depth, std::ssize(scaled) / depth);
    for (Block& block : blocks_) {
      const Matrix inputs = one_per_column(block.places_in_patch, Eigen::indexing::all);
      block.gram.selfadjointView<Eigen::Lower>().rankUpdate(inputs);
    }
  }

  /// Per output channel, what the rounded weights leave out of the sums on average. Empty unless the bias takes that.
  std::vector<float> mean_errors(const Tensor& weights, const Tensor& rounded) const {
    if (!bias_takes_mean_ || !patch_sum_.allFinite() || !(total_weight_ > 0)) return {};
    const std::vector<float> kept = rounded.to_floats();
    std::vector<float> errors(geometry_.out_channels);
    for (const Block& block : blocks_) {
      const Eigen::VectorXd mean = mean_of(block);
      for (int64_t own = 0; own < geometry_.group_outputs(); ++own) {
        const int64_t channel = block.group * geometry_.group_outputs() + own;
        for (int64_t input = 0; input < mean.size(); ++input) {
          const int64_t place = channel * geometry_.depth() + block.places_in_weights[input];
          errors[channel] += static_cast<float>((weights.data<float>()[place] - kept[place]) * mean[input]);
        }
      }
    }
    return errors;
  }

  /// `finest` are the scales at which each channel's largest weight takes the top level.
  Tensor round(const Tensor& weights, const std::vector<float>& finest, const WeightScheme& scheme) const {
    const int64_t tries = scheme.per_tensor ? 1 : scales_to_try(geometry_.depth());
    // Every channel is rounded once for each try, as if those were further channels.
    Tries all{.count = tries,
              .scales = std::vector<float>(finest.size() * tries),
              .levels = std::vector<int8_t>(weights.elements() * tries),
              .losses = std::vector<float>(finest.size() * tries)};
    for (size_t row = 0; row < all.scales.size(); ++row) {
      all.scales[row] = finest[row / tries] * (1 + kScaleSpacing * static_cast<float>(row % tries));
    }
    for (const Block& block : blocks_) round_block(block, weights.data<float>(), scheme.format.top_level(), all);

    const int64_t depth = geometry_.depth();
    std::vector<float> scales(finest.size());
    const auto keep_best = [&](uint8_t* levels) {
      for (int64_t channel = 0; channel < geometry_.out_channels; ++channel) {
        const auto first = all.losses.begin() + channel * tries;
        const int64_t best = std::min_element(first, first + tries) - all.losses.begin();
        scales[channel] = all.scales[best];
        std::copy_n(&all.levels[best * depth], depth, reinterpret_cast<int8_t*>(levels) + channel * depth);
      }
    };
    const Bytes levels = Bytes::create(weights.elements(), keep_best);
    return {{.dtype = DType::kFloat32, .shape = weights.shape(), .encoding = Encoding::int8(scales)}, levels};
  }

 private:
  /// Inputs of one group whose rounding errors can make up for each other.
  struct Block {
    int64_t group;
    std::vector<int64_t> places_in_weights;  ///< Per input, within the weights of an output channel.
    std::vector<int64_t> places_in_patch;    ///< Per input.
    Matrix gram;                             ///< Only the lower triangle is filled.
  };

  /// A row for each try of each output channel, as [channel][try].
  struct Tries {
    int64_t count;  ///< Per channel.
    std::vector<float> scales;
    std::vector<int8_t> levels;  ///< As [row][weight].
    std::vector<float> losses;   ///< The squared error of the sums, in a unit that a channel's tries share.
  };

  Eigen::VectorXd mean_of(const Block& block) const { return patch_sum_(block.places_in_patch) / total_weight_; }

  /// The whole Gram matrix, without the part that the bias takes.
  Eigen::MatrixXd hessian_of(const Block& block) const {
    Eigen::MatrixXd hessian = Matrix(block.gram.selfadjointView<Eigen::Lower>()).cast<double>();
    if (!bias_takes_mean_) return hessian;
    const Eigen::VectorXd mean = mean_of(block);
    return hessian - total_weight_ * mean * mean.transpose();
  }

  /// All taps of a channel share a block, as neighbouring pixels are the most alike.
  void add_block(int64_t group, int64_t first_channel, int64_t end_channel) {
    Block& block = blocks_.emplace_back(Block{.group = group});
    const int64_t channels = geometry_.group_inputs();
    for (int64_t tap = 0; tap < geometry_.taps(); ++tap) {
      for (int64_t channel = first_channel; channel < end_channel; ++channel) {
        block.places_in_weights.push_back(tap * channels + channel);
        block.places_in_patch.push_back(tap * geometry_.in_channels + group * channels + channel);
      }
    }
    block.gram.setZero(std::ssize(block.places_in_patch), std::ssize(block.places_in_patch));
  }

  /// Scaled to a mean diagonal of 1, and with that diagonal raised. This makes it invertible, and keeps the fit from
  /// following correlations that only these patches have.
  Eigen::MatrixXd damped(Eigen::MatrixXd hessian) const {
    // Added to the diagonal in any case. It is half of GPTQ's, since the two terms below come on top.
    constexpr double kLeastDamping = 0.005;
    // The fewer patches there are per input, the more of the matrix is chance. With one each, every diagonal element
    // grows by this share of itself,
    constexpr double kShrinkageAtOnePatchPerInput = 0.3;
    // and by this much of that share of the mean, which is for the inputs that were silent.
    constexpr double kShrinkageTowardMean = 0.1;

    const double mean = hessian.diagonal().mean();
    const bool is_usable = std::isnormal(mean) && mean > 0 && hessian.allFinite();
    if (!is_usable) return Eigen::MatrixXd::Identity(hessian.rows(), hessian.cols());
    // Patches of unequal weight tell only as much as this many of equal weight would.
    const double patches = total_weight_ * total_weight_ / total_squared_weight_;
    const double shrinkage = kShrinkageAtOnePatchPerInput * static_cast<double>(hessian.rows()) / patches;
    hessian /= mean;
    hessian.diagonal() =
        hessian.diagonal().array() * (1 + shrinkage) + kLeastDamping + kShrinkageTowardMean * shrinkage;
    return hessian;
  }

  void round_block(const Block& block, const float* weights, float top_level, Tries& tries) const {
    const int64_t inputs = block.gram.rows();
    const int64_t rows = geometry_.group_outputs() * tries.count;
    const int64_t depth = geometry_.depth();
    // The strongest inputs go first, while the most others are left to make up for them.
    std::vector<int64_t> order(inputs);
    std::iota(order.begin(), order.end(), 0);
    const Eigen::MatrixXd hessian = hessian_of(block);
    if (hessian.allFinite()) {
      std::ranges::stable_sort(order, std::greater(), [&](int64_t input) { return hessian(input, input); });
    }
    const Matrix feedback = error_feedback(damped(hessian(order, order)));

    Matrix errors(rows, inputs);
    for (int64_t turn = 0; turn < inputs; ++turn) {
      const Eigen::VectorXf passed_on = errors.leftCols(turn) * feedback.col(turn).head(turn);
      const int64_t place = block.places_in_weights[order[turn]];
      for (int64_t own = 0; own < rows; ++own) {
        const int64_t row = block.group * rows + own;
        const float wanted = weights[row / tries.count * depth + place] / tries.scales[row] - passed_on[own];
        const int32_t level = round_saturate(wanted, -top_level, top_level);
        tries.levels[row * depth + place] = static_cast<int8_t>(level);
        errors(own, turn) = (wanted - static_cast<float>(level)) / feedback(turn, turn);
      }
    }
    // These errors are uncorrelated by construction, so their squares add up.
    const Eigen::VectorXf losses = errors.rowwise().squaredNorm();
    for (int64_t own = 0; own < rows; ++own) {
      const int64_t row = block.group * rows + own;
      const float coarseness = tries.scales[row] / tries.scales[row - row % tries.count];
      tries.losses[row] += losses[own] * coarseness * coarseness;
    }
  }

  const Node& node_;
  LayerGeometry geometry_;
  bool bias_takes_mean_;
  Eigen::VectorXd patch_sum_;  ///< Each patch times its weight.
  double total_weight_ = 0, total_squared_weight_ = 0;
  std::vector<Block> blocks_;
};

CompensatedRounding::CompensatedRounding(const Graph& graph, const FittingSamples& samples, const Workers& workers,
                                         PatchChoice choice)
    : graph_(graph), workers_(workers) {
  const EpsilonPaths epsilons = find_epsilon_paths(graph);
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) {
    if (!can_compensate(graph, node) || epsilons.non_negative_weights.contains(node.name)) continue;
    const bool bias_takes_mean = choice == PatchChoice::kBySensitivity && !epsilons.exact_biases.contains(node.name);
    nodes.push_back(&node);
    layers_.push_back(std::make_unique<LayerFit>(graph, node, bias_takes_mean));
  }

  // Threads first share the samples and then the layers, so the sums are made in one order however many there are.
  const SampleSet used = samples.spread(choice == PatchChoice::kEvenly ? kMostRoundingSamples : kMostProfileSamples);
  PatchDrawer drawer(graph, nodes, used, choice, workers);
  for (size_t first = 0; first < used.size(); first += kSamplesPerBatch) {
    const size_t count = std::min(kSamplesPerBatch, used.size() - first);
    std::vector patches(layers_.size(), std::vector<DrawnPatches>(count));  // As [layer][sample].
    workers.for_each("", count, [&](size_t sample, int thread) {
      std::vector<DrawnPatches> drawn = drawer.draw(first + sample, thread);
      for (size_t layer = 0; layer < drawn.size(); ++layer) patches[layer][sample] = std::move(drawn[layer]);
    });
    workers.for_each("", layers_.size(), [&](size_t layer, int) { layers_[layer]->add_patches(patches[layer]); });
    if (workers.progress) workers.progress("correlating inputs", first + count, used.size());
  }
}

CompensatedRounding::~CompensatedRounding() = default;

void CompensatedRounding::fit(QuantPlan& plan) const {
  const std::vector<std::string> names = tensor_names(graph_);
  workers_.for_each("rounding weights", layers_.size(), [&](size_t index, int /*thread*/) {
    const Node& node = layers_[index]->node();
    LayerPlan& layer = plan.layers.at(node.name);
    if (layer.weights || layer.per_token || !layer.precision.weights.is_integer()) return;
    const Tensor& weights = *graph_.constant(node.inputs[Layer::kWeights]);
    const WeightScheme scheme = weight_scheme(graph_, node, layer, plan.input_step(node, names));
    const std::vector<float> scales = weight_scales(weights, scheme);
    if (!all_finite(scales)) return;
    layer.weights = layers_[index]->round(weights, scales, scheme);
    layer.bias_correction = layers_[index]->mean_errors(weights, layer.weights);
  });
}

}  // namespace omf
