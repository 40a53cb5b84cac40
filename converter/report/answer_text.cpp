#include "converter/report/answer_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

/// Enough to recognize an answer, and few enough for one line.
std::string first_few(std::vector<std::string> parts) {
  constexpr size_t kMostParts = 12;
  if (parts.size() <= kMostParts) return join(parts);
  const size_t left_out = parts.size() - kMostParts;
  parts.resize(kMostParts);
  return cat(join(parts), " and ", left_out, " more");
}

/// The classes with their counts, the most frequent first.
std::vector<std::pair<int64_t, size_t>> by_frequency(const std::map<int64_t, size_t>& counts) {
  std::vector<std::pair<int64_t, size_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<int64_t, size_t>::second);
  return sorted;
}

std::string ranked_class(const Task& task, const Ranking& ranking, size_t rank) {
  std::string name = task.class_name(ranking.classes[rank]);
  return ranking.scores.empty() ? name : fmt::format("{} {:.4g}", name, ranking.scores[rank]);
}

std::string in_words(const Task& task, const Classification& found) {
  std::vector<std::string> parts;
  for (const Ranking& row : found.rows) {
    const size_t shown = found.rows.size() == 1 ? row.classes.size() : std::min<size_t>(row.classes.size(), 1);
    for (size_t rank = 0; rank < shown; ++rank) parts.push_back(ranked_class(task, row, rank));
  }
  return first_few(parts);
}

std::string in_words(const Task& task, const Detections& found) {
  if (found.objects.empty()) return "no boxes";
  std::map<int64_t, size_t> counts;
  for (const Detection& object : found.objects) ++counts[object.class_index];
  std::vector<std::string> parts;
  for (const auto& [index, count] : by_frequency(counts)) parts.push_back(cat(count, " x ", task.class_name(index)));
  return first_few(parts);
}

std::string in_words(const Task& /*task*/, const Keypoints& found) {
  std::vector<std::string> parts;
  for (const Keypoint& point : found.points)
    parts.push_back(point.is_confident ? fmt::format("({:.1f}, {:.1f})", point.x, point.y) : "hidden");
  return first_few(parts);
}

std::string in_words(const Task& task, const ClassMask& mask) {
  std::map<int64_t, size_t> counts;
  for (const int32_t index : mask.classes) {
    if (index != 0) ++counts[index];
  }
  if (counts.empty()) return "only background";
  const bool is_unnamed_foreground = mask.is_binary && task.class_names().empty();
  std::vector<std::string> parts;
  for (const auto& [index, count] : by_frequency(counts)) {
    const double share = static_cast<double>(count) / static_cast<double>(mask.classes.size());
    parts.push_back(cat(is_unnamed_foreground ? "foreground" : task.class_name(index), " ", percent(share)));
  }
  return first_few(parts);
}

std::string in_words(const Task& /*task*/, const Embedding& found) { return describe_values(found.values); }
std::string in_words(const Task& /*task*/, const Regression& found) { return describe_values(found.values); }

std::string in_words(const Task& task, const Decision& found) {
  const bool has_names = found.scores.size() == 1 && task.class_names().size() == 2;
  std::vector<std::string> parts;
  for (size_t index = 0; index < found.scores.size(); ++index) {
    std::string word = found.is_yes(index) ? "yes" : "no";
    if (has_names) word = task.class_name(found.is_yes(index) ? 1 : 0);
    parts.push_back(fmt::format("{} {:.6g}", word, found.scores[index]));
  }
  return first_few(parts);
}

std::string in_words(const Task& task, const Reading& found) { return cat("\"", task.spell(found), "\""); }

}  // namespace

std::string describe_answer(const Task& task, const Answer& answer) {
  return std::visit([&](const auto& found) { return in_words(task, found); }, answer);
}

std::string describe_detection(const Task& task, const Detection& object) {
  return fmt::format("{} {:.2f}", task.class_name(object.class_index), object.score);
}

std::string describe_values(const std::vector<float>& values) {
  if (values.empty()) return "empty";
  if (values.size() == 1) return fmt::format("{:.6g}", values.front());
  const auto [low, high] = std::ranges::minmax(values);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  return fmt::format("from {:.4g} to {:.4g}, mean {:.4g}", low, high, mean);
}

}  // namespace omf
