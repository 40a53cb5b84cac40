#include "quantizer/rounding.h"

#include <Eigen/Cholesky>
#include <numeric>
#include <random>

#include "calibration/runner.h"
#include "quantizer/analysis.h"
#include "quantizer/weights.h"
#include "runtime-lite/patches.h"

namespace omf {
namespace {

/// Correlations are kept within blocks of at most this many inputs, which bounds time and memory for wide layers.
constexpr int64_t kBlockInputs = 320;
constexpr int64_t kRowsPerLayer = 2400;
constexpr size_t kMostSamples = 128;
constexpr size_t kSamplesPerBatch = 8;

using Matrix = Eigen::MatrixXf;

/// The upper factor U of the inverse, U'U = inverse(h). Row i says how to pass on the error of input i.
Matrix error_feedback(const Eigen::MatrixXd& h) {
  // Factoring in reverse order gives h = R R' with R upper, and U is the inverse of R.
  const Eigen::LLT<Eigen::MatrixXd> reversed(h.reverse());
  Eigen::MatrixXd inverse = Eigen::MatrixXd::Identity(h.rows(), h.cols());
  if (reversed.info() == Eigen::Success) reversed.matrixL().solveInPlace(inverse);
  return inverse.reverse().cast<float>();
}

}  // namespace

class CompensatedRounding::LayerFit {
 public:
  LayerFit(const Graph& graph, const Node& layer, size_t samples)
      : node(layer), g_(graph.geometry(layer)), patches_(whole_patches(g_)) {
    rows_per_sample_ = std::min(g_.out_pixels(), ceil_div(kRowsPerLayer, static_cast<int64_t>(samples)));
    // All taps of a channel share a block, as neighbouring pixels are the most alike.
    const int64_t inputs = g_.group_inputs();
    const int64_t count = std::min(inputs, ceil_div(g_.depth(), kBlockInputs));
    for (int64_t group = 0; group < g_.groups; ++group) {
      for (int64_t index = 0; index < count; ++index) {
        Block& block = blocks_.emplace_back(Block{group});
        for (int64_t tap = 0; tap < g_.taps(); ++tap) {
          for (int64_t input = inputs * index / count; input < inputs * (index + 1) / count; ++input) {
            block.weights.push_back(tap * inputs + input);
            block.columns.push_back(tap * g_.in_channels + group * inputs + input);
          }
        }
        block.gram.setZero(std::ssize(block.weights), std::ssize(block.weights));
      }
    }
  }

  /// Some of the layer's input patches on one sample, one after the other.
  std::vector<float> sample_patches(const uint8_t* input, size_t seed) const {
    std::minstd_rand random(seed + 1);
    std::vector<float> rows(rows_per_sample_ * patches_.depth() + kSlackBytes);
    for (int64_t row = 0; row < rows_per_sample_; ++row) {
      const auto pixel = static_cast<int64_t>((row * g_.out_pixels() + random() % g_.out_pixels()) / rows_per_sample_);
      patches_.gather(input, sizeof(float), 0, 0, pixel, 1, reinterpret_cast<uint8_t*>(&rows[row * patches_.depth()]));
    }
    rows.resize(rows_per_sample_ * patches_.depth());
    return rows;
  }

  void add(const std::vector<float>& patches) {
    const int64_t rows = std::ssize(patches) / patches_.depth();
    const Eigen::Map<const Matrix> all(patches.data(), patches_.depth(), rows);
    for (Block& block : blocks_)
      block.gram.selfadjointView<Eigen::Lower>().rankUpdate(Matrix(all(block.columns, Eigen::indexing::all)));
    rows_ += rows;
  }

  Tensor round(const Tensor& weights, const std::vector<float>& scales, int bits) const {
    const TensorType type{DType::kFloat32, weights.shape(), Encoding::int8(scales)};
    return {type, Bytes::create(type.bytes(), [&](uint8_t* out) {
              for (const Block& block : blocks_)
                round_block(block, weights.data<float>(), scales, top_level(bits), reinterpret_cast<int8_t*>(out));
            })};
  }

  const Node& node;

 private:
  struct Block {
    int64_t group;
    std::vector<int64_t> weights, columns;  ///< Per input, its place in a channel's weights and in a patch.
    Matrix gram;
  };

  static Patches whole_patches(LayerGeometry geometry) {
    geometry.groups = 1;
    return Patches::of(geometry).front();
  }

  /// With few rows for its size, the Gram matrix is mostly chance, so it is pulled toward its diagonal.
  Eigen::MatrixXd damped(const Matrix& gram, const std::vector<int64_t>& order) const {
    Eigen::MatrixXd h = Matrix(gram.selfadjointView<Eigen::Lower>())(order, order).cast<double>();
    const double mean = h.diagonal().mean();
    if (!std::isnormal(mean) || !h.allFinite()) return Eigen::MatrixXd::Identity(h.rows(), h.cols());
    const double doubt = 0.3 * static_cast<double>(h.rows()) / static_cast<double>(rows_);
    h /= mean;
    h.diagonal() = h.diagonal().array() * (1 + doubt) + 0.005 + 0.1 * doubt;
    return h;
  }

  void round_block(const Block& block, const float* weights, const std::vector<float>& scales, float top,
                   int8_t* out) const {
    const int64_t size = block.gram.rows();
    const int64_t outputs = g_.group_outputs();
    const int64_t first = block.group * outputs;
    // The strongest inputs go first, while the most others are left to make up for them.
    std::vector<int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    if (block.gram.allFinite())
      std::ranges::stable_sort(order, std::greater(), [&](int64_t input) { return block.gram(input, input); });
    const Matrix feedback = error_feedback(damped(block.gram, order));

    const auto place = [&](int64_t output, int64_t step) {
      return (first + output) * g_.depth() + block.weights[order[step]];
    };
    Matrix errors(outputs, size);
    for (int64_t step = 0; step < size; ++step) {
      const Eigen::VectorXf owed = errors.leftCols(step) * feedback.col(step).head(step);
      for (int64_t output = 0; output < outputs; ++output) {
        const float wanted = weights[place(output, step)] / scales[first + output] - owed[output];
        const int32_t level = round_saturate(wanted, -top, top);
        out[place(output, step)] = static_cast<int8_t>(level);
        errors(output, step) = (wanted - static_cast<float>(level)) / feedback(step, step);
      }
    }
  }

  LayerGeometry g_;
  Patches patches_;
  int64_t rows_per_sample_ = 0, rows_ = 0;
  std::vector<Block> blocks_;
};

CompensatedRounding::CompensatedRounding(const Graph& graph, const SampleSet& samples, const Workers& workers)
    : graph_(graph), workers_(workers) {
  const SampleSet used = samples.spread(kMostSamples);
  std::multimap<ValueId, size_t> readers;
  for (const Node& node : graph.nodes) {
    if (!node.is_layer() || graph.constant(node.inputs[Layer::kInput]) != nullptr) continue;
    const LayerGeometry geometry = graph.geometry(node);
    if (geometry.transposed || geometry.taps() > kBlockInputs || geometry.out_pixels() == 0) continue;
    readers.emplace(node.inputs[Layer::kInput], layers_.size());
    layers_.push_back(std::make_unique<LayerFit>(graph, node, used.size()));
  }
  GraphRunner runner(graph, workers.threads);
  for (size_t first = 0; first < used.size(); first += kSamplesPerBatch) {
    const size_t count = std::min(kSamplesPerBatch, used.size() - first);
    std::vector patches(layers_.size(), std::vector<std::vector<float>>(count));
    workers.for_each("", count, [&](size_t sample, int thread) {
      runner.run(used, first + sample, thread, [&](ValueId id, const uint8_t* data) {
        for (auto [reader, end] = readers.equal_range(id); reader != end; ++reader) {
          patches[reader->second][sample] = layers_[reader->second]->sample_patches(data, first + sample);
        }
      });
    });
    workers.for_each("", layers_.size(), [&](size_t layer, int) {
      std::vector<float> batch;
      for (const std::vector<float>& rows : patches[layer]) batch.insert(batch.end(), rows.begin(), rows.end());
      layers_[layer]->add(batch);
    });
    if (workers.progress) workers.progress("correlating inputs", first + count, used.size());
  }
}

CompensatedRounding::~CompensatedRounding() = default;

void CompensatedRounding::fit(QuantPlan& plan) const {
  const std::vector<std::string> names = tensor_names(graph_);
  workers_.for_each("rounding weights", layers_.size(), [&](size_t index, int) {
    const Node& node = layers_[index]->node;
    LayerPlan& layer = plan.layers.at(node.name);
    if (layer.weights || layer.weight_bits > kInt8Bits) return;
    const Tensor& weights = *graph_.constant(node.inputs[Layer::kWeights]);
    const auto scales = weight_scales(weights, *graph_.constant(node.inputs[Layer::kBias]),
                                      input_scale(plan, node, names), layer.weight_bits, layer.per_tensor);
    if (std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); }))
      layer.weights = layers_[index]->round(weights, scales, layer.weight_bits);
  });
}

}  // namespace omf
