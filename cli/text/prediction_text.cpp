#include <fmt/format.h>

#include "cli/text/text.h"
#include "converter/report/answer_text.h"
#include "support/text.h"

namespace omf {
namespace {

std::string safe_line(const std::string& text) { return printable_name(text) + "\n"; }

std::string box_lines(const Task& task, const Detections& found) {
  std::string text;
  for (const Detection& object : found.objects) {
    const Box& box = object.box;
    text += safe_line(fmt::format("    {} from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", describe_detection(task, object),
                                  box.left, box.top, box.right, box.bottom));
  }
  return text;
}

/// For an output that holds plain numbers.
std::string output_text(const Tensor& output) {
  const std::string type = to_string(output.type());
  return output.elements() == 0 ? type : cat(type, " ", describe_values(output.to_floats()));
}

std::string stretch_lines(const Prediction& prediction) {
  const auto seconds = [&](size_t step) { return static_cast<double>(step) * *prediction.seconds_per_step; };
  std::string text;
  for (const Prediction::Stretch& stretch : *prediction.stretches) {
    const std::string when = prediction.seconds_per_step
                                 ? fmt::format("{:.2f} to {:.2f} s", seconds(stretch.first), seconds(stretch.end))
                                 : cat("steps ", stretch.first, " to ", stretch.end - 1);
    text += safe_line(cat("    ", when, ": ", stretch.choice));
  }
  return text;
}

}  // namespace

std::string prediction_text(const Prediction& prediction) {
  const Task& task = prediction.task;
  const std::vector<std::string>& names = task.model().outputs.names;
  std::vector<std::string> texts;
  texts.reserve(names.size());
  for (size_t output = 0; output < names.size(); ++output)
    texts.push_back(safe_line(cat("  ", names[output], ": ", output_text(prediction.outputs[output]))));

  // An answer takes the place of the outputs that it was read from.
  const bool has_only_numbers = task.kind() == TaskKind::kEmbed || task.kind() == TaskKind::kRegress;
  if (prediction.stretches) {
    texts[task.output_index(0)] += stretch_lines(prediction);
  } else if (!has_only_numbers) {
    for (const AnswerOutputs& read : find_answer_outputs(task.kind(), task.model())) {
      if (read.scores) texts[*read.scores].clear();
      if (read.classes) texts[*read.classes].clear();
    }
    for (size_t number = 0; number < prediction.answers.size(); ++number) {
      const Answer& answer = prediction.answers[number];
      const size_t output = task.output_index(number);
      texts[output] = safe_line(cat("  ", names[output], ": ", describe_answer(task, answer)));
      if (const auto* detections = std::get_if<Detections>(&answer)) texts[output] += box_lines(task, *detections);
    }
  }
  return safe_line(prediction.sample) + join(texts, "");
}

}  // namespace omf
