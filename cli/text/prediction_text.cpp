#include <fmt/format.h>

#include <numeric>

#include "cli/text/text.h"
#include "support/text.h"

namespace omf {
namespace {

std::string best_classes(const Tensor& scores, const std::vector<std::string>& class_names) {
  constexpr int64_t kShown = 5;
  const std::vector<float> values = scores.to_floats();
  const bool has_names = std::ssize(class_names) == scores.shape()[1];
  std::vector<std::string> best;
  for (const int64_t index : top_classes(scores, 0, kShown))
    best.push_back(fmt::format("{} {:.4g}", has_names ? class_names[index] : cat("#", index), values[index]));
  return join(best);
}

std::string value_range(const Tensor& output) {
  const std::vector<float> values = output.to_floats();
  std::string type = to_string(output.type());
  if (values.empty()) return type;
  if (values.size() == 1) return fmt::format("{} {:.6g}", type, values.front());
  const auto [low, high] = std::ranges::minmax(values);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  return fmt::format("{} from {:.4g} to {:.4g}, mean {:.4g}", type, low, high, mean);
}

}  // namespace

std::string prediction_text(const Prediction& prediction) {
  std::string text = printable_name(prediction.sample) + "\n";
  for (const auto& [name, output] : prediction.outputs) {
    const std::string summary =
        holds_class_scores(output.type()) ? best_classes(output, prediction.class_names) : value_range(output);
    text += printable_name(cat("  ", name, ": ", summary)) + "\n";
  }
  return text;
}

}  // namespace omf
