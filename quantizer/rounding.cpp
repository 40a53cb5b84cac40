#include "quantizer/rounding.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "calibration/runner.h"
#include "quantizer/epsilons.h"
#include "quantizer/weights.h"
#include "runtime-lite/patches.h"

// A patch is the vector of inputs that one output of a layer is computed from. Their correlations are the Gram matrix,
// the sum of x x' over many patches x, which is the Hessian of the squared error of the sums.

namespace omf {
namespace {

/// Correlations are only kept within blocks of at most this many inputs, since time grows with the cube of that.
constexpr int64_t kInputsPerBlock = 320;
/// Several times kInputsPerBlock, so that a Gram matrix is more than chance.
constexpr int64_t kPatchesPerLayer = 2400;
/// Each is a run of the model, and more of them would only draw the same number of patches from more places.
constexpr size_t kMostRoundingSamples = 128;
/// The patches of this many samples are in memory at once, and enter the Gram matrices in one product.
constexpr size_t kSamplesPerBatch = 8;

using Matrix = Eigen::MatrixXf;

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
  LayerFit(const Graph& graph, const Node& layer, size_t samples)
      : node_(layer),
        geometry_(graph.geometry(layer)),
        patches_(patches_of_all_groups(geometry_)),
        patches_per_sample_(
            std::min(geometry_.out_pixels(), ceil_div(kPatchesPerLayer, static_cast<int64_t>(samples)))) {
    const int64_t channels = geometry_.group_inputs();
    const int64_t blocks_per_group = std::min(channels, ceil_div(geometry_.depth(), kInputsPerBlock));
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      for (int64_t block = 0; block < blocks_per_group; ++block) {
        add_block(group, channels * block / blocks_per_group, channels * (block + 1) / blocks_per_group);
      }
    }
  }

  const Node& node() const { return node_; }

  /// Some patches of the layer's input on one sample, one after the other: one at random from each stretch of pixels.
  std::vector<float> draw_patches(const uint8_t* input, size_t seed) const {
    std::minstd_rand random(seed + 1);
    const int64_t pixels = geometry_.out_pixels();
    const int64_t depth = patches_.depth();
    std::vector<float> drawn(patches_per_sample_ * depth + kSlackBytes);
    for (int64_t index = 0; index < patches_per_sample_; ++index) {
      const auto pixel = static_cast<int64_t>((index * pixels + random() % pixels) / patches_per_sample_);
      patches_.gather(input, sizeof(float), /*pad=*/0, /*group=*/0, pixel, /*count=*/1,
                      reinterpret_cast<uint8_t*>(&drawn[index * depth]));
    }
    drawn.resize(patches_per_sample_ * depth);
    return drawn;
  }

  void add_patches(const std::vector<float>& patches) {
    const int64_t count = std::ssize(patches) / patches_.depth();
    const Eigen::Map<const Matrix> one_per_column(patches.data(), patches_.depth(), count);
    for (Block& block : blocks_) {
      const Matrix inputs = one_per_column(block.places_in_patch, Eigen::indexing::all);
      block.gram.selfadjointView<Eigen::Lower>().rankUpdate(inputs);
    }
    patches_seen_ += count;
  }

  Tensor round(const Tensor& weights, const std::vector<float>& scales, NumberFormat format) const {
    const TensorType type{.dtype = DType::kFloat32, .shape = weights.shape(), .encoding = Encoding::int8(scales)};
    const auto fill = [&](uint8_t* levels) {
      for (const Block& block : blocks_) {
        round_block(block, weights.data<float>(), scales, format.top_level(), reinterpret_cast<int8_t*>(levels));
      }
    };
    return {type, Bytes::create(type.bytes(), fill)};
  }

 private:
  /// Inputs of one group whose rounding errors can make up for each other.
  struct Block {
    int64_t group;
    std::vector<int64_t> places_in_weights;  ///< Per input, within the weights of an output channel.
    std::vector<int64_t> places_in_patch;    ///< Per input.
    Matrix gram;                             ///< Only the lower triangle is filled.
  };

  static Patches patches_of_all_groups(LayerGeometry geometry) {
    geometry.groups = 1;
    return Patches::of(geometry).front();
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

  /// The Gram matrix in the given order, scaled to a mean diagonal of 1, and with that diagonal raised. This makes it
  /// invertible, and keeps the fit from following correlations that only these patches have.
  Eigen::MatrixXd damped_hessian(const Matrix& gram, const std::vector<int64_t>& order) const {
    // Added to the diagonal in any case. It is half of GPTQ's, since the two terms below come on top.
    constexpr double kLeastDamping = 0.005;
    // The fewer patches there are per input, the more of the matrix is chance. With one each, every diagonal element
    // grows by this share of itself,
    constexpr double kShrinkageAtOnePatchPerInput = 0.3;
    // and by this much of that share of the mean, which is for the inputs that were silent.
    constexpr double kShrinkageTowardMean = 0.1;

    Eigen::MatrixXd hessian = Matrix(gram.selfadjointView<Eigen::Lower>())(order, order).cast<double>();
    const double mean = hessian.diagonal().mean();
    if (!std::isnormal(mean) || !hessian.allFinite()) return Eigen::MatrixXd::Identity(hessian.rows(), hessian.cols());
    const double shrinkage =
        kShrinkageAtOnePatchPerInput * static_cast<double>(hessian.rows()) / static_cast<double>(patches_seen_);
    hessian /= mean;
    hessian.diagonal() =
        hessian.diagonal().array() * (1 + shrinkage) + kLeastDamping + kShrinkageTowardMean * shrinkage;
    return hessian;
  }

  void round_block(const Block& block, const float* weights, const std::vector<float>& scales, float top_level,
                   int8_t* levels) const {
    const int64_t inputs = block.gram.rows();
    const int64_t outputs = geometry_.group_outputs();
    // The strongest inputs go first, while the most others are left to make up for them.
    std::vector<int64_t> order(inputs);
    std::iota(order.begin(), order.end(), 0);
    if (block.gram.allFinite()) {
      std::ranges::stable_sort(order, std::greater(), [&](int64_t input) { return block.gram(input, input); });
    }
    const Matrix feedback = error_feedback(damped_hessian(block.gram, order));

    Matrix errors(outputs, inputs);
    for (int64_t turn = 0; turn < inputs; ++turn) {
      const Eigen::VectorXf passed_on = errors.leftCols(turn) * feedback.col(turn).head(turn);
      for (int64_t output = 0; output < outputs; ++output) {
        const int64_t channel = block.group * outputs + output;
        const int64_t place = channel * geometry_.depth() + block.places_in_weights[order[turn]];
        const float wanted = weights[place] / scales[channel] - passed_on[output];
        const int32_t level = round_saturate(wanted, -top_level, top_level);
        levels[place] = static_cast<int8_t>(level);
        errors(output, turn) = (wanted - static_cast<float>(level)) / feedback(turn, turn);
      }
    }
  }

  const Node& node_;
  LayerGeometry geometry_;
  Patches patches_;
  int64_t patches_per_sample_;
  int64_t patches_seen_ = 0;
  std::vector<Block> blocks_;
};

CompensatedRounding::CompensatedRounding(const Graph& graph, const FittingSamples& samples, const Workers& workers)
    : graph_(graph), workers_(workers) {
  const SampleSet used = samples.spread(kMostRoundingSamples);
  std::map<ValueId, std::vector<size_t>> layers_reading;
  const EpsilonPaths epsilons = find_epsilon_paths(graph);
  for (const Node& node : graph.nodes) {
    if (!can_compensate(graph, node) || epsilons.non_negative_weights.contains(node.name)) continue;
    layers_reading[node.inputs[Layer::kInput]].push_back(layers_.size());
    layers_.push_back(std::make_unique<LayerFit>(graph, node, used.size()));
  }

  // Threads first share the samples and then the layers, so the sums are made in one order however many there are.
  GraphRunner runner(graph, workers.threads);
  for (size_t first = 0; first < used.size(); first += kSamplesPerBatch) {
    const size_t count = std::min(kSamplesPerBatch, used.size() - first);
    std::vector patches(layers_.size(), std::vector<std::vector<float>>(count));  // As [layer][sample].
    workers.for_each("", count, [&](size_t sample, int thread) {
      runner.run(used, first + sample, thread, [&](ValueId id, const uint8_t* data) {
        if (!layers_reading.contains(id)) return;
        for (const size_t layer : layers_reading.at(id)) {
          patches[layer][sample] = layers_[layer]->draw_patches(data, first + sample);
        }
      });
    });
    workers.for_each("", layers_.size(), [&](size_t layer, int /*thread*/) {
      std::vector<float> batch;
      for (const std::vector<float>& drawn : patches[layer]) batch.insert(batch.end(), drawn.begin(), drawn.end());
      layers_[layer]->add_patches(batch);
    });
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
    if (all_finite(scales)) layer.weights = layers_[index]->round(weights, scales, scheme.format);
  });
}

}  // namespace omf
