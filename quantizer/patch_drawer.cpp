#include "quantizer/patch_drawer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "quantizer/fitting/patch_rows.h"
#include "quantizer/logits.h"
#include "quantizer/sensitivity/probe.h"
#include "quantizer/weights.h"

namespace omf {
namespace {

/// Several times the inputs that are rounded together, so that their correlations are more than chance.
constexpr int64_t kPatchesPerLayer = 2400;

/// One at random from each stretch of pixels.
std::vector<int64_t> even_pixels(int64_t pixels, int64_t count, std::minstd_rand& random) {
  std::vector<int64_t> chosen(count);
  for (int64_t index = 0; index < count; ++index) {
    chosen[index] = static_cast<int64_t>((index * pixels + random() % pixels) / count);
  }
  return chosen;
}

/// One at random from each stretch of equal importance. `total` is the sum of `importance`.
std::vector<int64_t> important_pixels(const std::vector<double>& importance, double total, int64_t count,
                                      std::minstd_rand& random) {
  // Other inputs are sensitive in other places, so half of the draw is even.
  constexpr double kEvenShare = 0.5;
  std::vector<double> ends(importance.size());
  std::ranges::transform(importance, ends.begin(), [&](double own) {
    return std::lerp(own / total, 1 / static_cast<double>(importance.size()), kEvenShare);
  });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<int64_t> chosen(count);
  for (int64_t index = 0; index < count; ++index) {
    const double within = static_cast<double>(random()) / std::minstd_rand::modulus;
    const double place = (static_cast<double>(index) + within) / static_cast<double>(count);
    chosen[index] = std::lower_bound(ends.begin(), ends.end() - 1, place) - ends.begin();
  }
  return chosen;
}

/// `pixels` ascend.
double mean_repeats(const std::vector<int64_t>& pixels) {
  double sum = 0;
  for (const int64_t pixel : pixels) {
    sum += static_cast<double>(std::ranges::upper_bound(pixels, pixel) - std::ranges::lower_bound(pixels, pixel));
  }
  return sum / static_cast<double>(pixels.size());
}

/// What rounding a layer's weights would lose at each pixel, but for the size of its patch.
std::vector<double> importance_of_pixels(const Tensor& gradient_of_sums, const std::vector<float>& weight_steps) {
  const size_t channels = weight_steps.size();
  std::vector<double> importance(gradient_of_sums.elements() / channels);
  for (size_t pixel = 0; pixel < importance.size(); ++pixel) {
    const float* gradient = gradient_of_sums.data<float>() + pixel * channels;
    double sum = 0;
    for (size_t channel = 0; channel < channels; ++channel) {
      const double change = gradient[channel] * weight_steps[channel];
      sum += change * change;
    }
    importance[pixel] = sum;
  }
  return importance;
}

/// Each patch holds the inputs of all groups.
std::vector<float> whole_patches(LayerGeometry geometry, const uint8_t* input, const std::vector<int64_t>& pixels) {
  geometry.groups = 1;
  const RowMatrix rows = patch_rows(geometry, reinterpret_cast<const float*>(input), pixels);
  return {rows.data(), rows.data() + rows.size()};
}

std::map<ValueId, TensorStats> statistics_of_outputs(const Graph& graph, const SampleSet& samples,
                                                     const Workers& workers) {
  // Only their usual size is wanted.
  constexpr size_t kEnoughSamples = 8;
  const auto is_output = [&](ValueId id) { return std::ranges::count(graph.outputs, id, &Port::tensor) > 0; };
  const Statistics statistics = collect_statistics_of(is_output, graph, samples.spread(kEnoughSamples), workers);
  const std::vector<std::string> names = tensor_names(graph);
  std::map<ValueId, TensorStats> by_value;
  for (const Port& port : graph.outputs) {
    if (statistics.contains(names[port.tensor])) by_value[port.tensor] = statistics.at(names[port.tensor]);
  }
  return by_value;
}

}  // namespace

PatchDrawer::PatchDrawer(const Graph& graph, std::vector<const Node*> layers, const SampleSet& samples,
                         PatchChoice choice, const Workers& workers)
    : graph_(graph), layers_(std::move(layers)), samples_(samples) {
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    layers_reading_[layers_[layer]->inputs[Layer::kInput]].push_back(layer);
  }
  if (choice == PatchChoice::kEvenly) {
    forward_.emplace(graph, workers.threads);
    return;
  }
  const Graph with_logits = Logits(graph).added_to(graph);
  backward_.emplace(with_logits, workers);
  usual_outputs_ = statistics_of_outputs(with_logits, samples, workers);
  for (const Node* layer : layers_) {
    layer_numbers_[layer->name] = weight_steps_.size();
    const Tensor weights = graph.constant(layer->inputs[Layer::kWeights])->decoded();
    weight_steps_.push_back(weight_scales(weights, {.format = NumberFormat::int8()}));
  }
}

std::vector<DrawnPatches> PatchDrawer::draw(size_t sample, int thread) {
  if (backward_) return draw_by_sensitivity(sample, thread);
  std::vector<DrawnPatches> drawn(layers_.size());
  const Importances alike(layers_.size());
  forward_->run(samples_, sample, thread,
                [&](ValueId id, const uint8_t* data) { draw_from(id, data, sample, alike, drawn); });
  return drawn;
}

std::vector<DrawnPatches> PatchDrawer::draw_by_sensitivity(size_t sample, int thread) {
  // For a sample on which a layer does not matter at all. It decides only if all samples are like that.
  constexpr double kLeastWeight = 1e-12;
  std::vector drawn(layers_.size(), DrawnPatches{.weight = kLeastWeight});
  Importances importances(layers_.size());
  std::mt19937 random(sample);
  // Going backward, a layer comes before the tensor that it reads.
  const BackwardPass::Observer observer{
      .seed =
          [&](ValueId id, const Tensor& value) {
            return random_probe(value, usual_outputs_.contains(id) ? &usual_outputs_.at(id) : nullptr, random);
          },
      .tensor = [&](ValueId id, const Tensor& value,
                    const Tensor& /*gradient*/) { draw_from(id, value.data<uint8_t>(), sample, importances, drawn); },
      .layer =
          [&](const Node& node, const Tensor& of_sums, const Tensor& /*of_input*/) {
            if (!layer_numbers_.contains(node.name)) return;
            const size_t layer = layer_numbers_.at(node.name);
            importances[layer] = importance_of_pixels(of_sums, weight_steps_[layer]);
          }};
  backward_->run(samples_.load(sample), thread, observer);
  return drawn;
}

void PatchDrawer::draw_from(ValueId id, const uint8_t* data, size_t sample, const Importances& importances,
                            std::vector<DrawnPatches>& drawn) const {
  if (!layers_reading_.contains(id)) return;
  for (const size_t layer : layers_reading_.at(id)) {
    const LayerGeometry geometry = graph_.geometry(*layers_[layer]);
    const int64_t count = std::min(geometry.out_pixels(), ceil_div(kPatchesPerLayer, std::ssize(samples_)));
    std::minstd_rand random(sample + 1);
    const double total = std::accumulate(importances[layer].begin(), importances[layer].end(), 0.0);
    if (!std::isnormal(total)) {
      drawn[layer].values = whole_patches(geometry, data, even_pixels(geometry.out_pixels(), count, random));
      continue;
    }
    const std::vector<int64_t> pixels = important_pixels(importances[layer], total, count, random);
    // Samples differ a hundredfold in this total, in part by chance. With its root, one does not drown the others.
    drawn[layer] = {
        .values = whole_patches(geometry, data, pixels), .weight = std::sqrt(total), .repeats = mean_repeats(pixels)};
  }
}

}  // namespace omf
