#include "converter/stages/thumbnails.h"

#include "converter/report/answer_text.h"
#include "converter/report/drawing.h"

namespace omf {
namespace {

/// Runs the steps that lead up to a sample too. The set has whole sequences.
std::vector<Tensor> predict_in_sequence(const Predictor& predictor, const SampleSet& samples, size_t wanted) {
  const size_t first = wanted - samples.step(wanted).value_or(SequenceStep{}).position;
  std::vector<Tensor> outputs;
  for (size_t index = first; index <= wanted; ++index) {
    const std::vector<Tensor> inputs = samples.load(index);
    outputs = predictor({.set = samples, .index = index, .inputs = inputs, .continues = index > first}, 0);
  }
  return outputs;
}

}  // namespace

std::vector<Thumbnail> make_thumbnails(const LoadedContainer& container, size_t shape, const ShapeCheck& check,
                                       const std::vector<TaskResult::WorstSample>& worst) {
  constexpr int64_t kLongestSide = 320;  // Two fit side by side, and a report stays under a megabyte.
  const Predictor reference = reference_for(container, shape, check, 1);
  const Predictor candidate = candidate_for(container, shape, check, 1);
  const size_t answer_outputs = check.task.model().outputs.names.size();

  std::vector<Thumbnail> thumbnails;
  for (const TaskResult::WorstSample& entry : worst) {
    const std::vector<Tensor> inputs = check.samples.load(entry.index);
    const std::optional<PlacedPicture> picture = picture_of_input(inputs.front(), check.task.model(), kLongestSide);
    const auto side_of = [&](const Predictor& predictor) {
      const std::vector<Tensor> outputs = predict_in_sequence(predictor, check.samples, entry.index);
      const Answer answer = check.task.decode(std::span(outputs).last(answer_outputs));
      return Thumbnail::Side{.text = describe_answer(check.task, answer),
                             .svg = picture ? draw_answer(*picture, check.task, answer, kLongestSide) : ""};
    };
    thumbnails.push_back({.sample = entry.name,
                          .agreement = entry.agreement,
                          .reference = side_of(reference),
                          .container = side_of(candidate)});
  }
  return thumbnails;
}

}  // namespace omf
