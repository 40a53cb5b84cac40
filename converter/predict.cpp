#include "converter/predict.h"

#include <filesystem>

#include "calibration/runner.h"
#include "calibration/samples/npz.h"
#include "converter/file_checks.h"
#include "converter/report/drawing.h"
#include "converter/stages/backend_use.h"
#include "converter/stages/loaded_container.h"
#include "converter/stages/open_samples.h"
#include "converter/stages/task.h"
#include "format/file.h"
#include "format/precisions.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

/// Empty if no folder is given.
std::string result_path(const std::string& folder, const std::string& stem, const char* extension) {
  return folder.empty() ? "" : (fs::path(folder) / (stem + extension)).string();
}

void write_result(const std::string& path, std::string_view content) {
  fs::create_directories(fs::path(path).parent_path());
  write_file(path, content);
}

/// Whether SampleSet::open(folder) would look into `inner`. It passes over hidden folders.
bool is_searched_for_samples(const fs::path& inner, const fs::path& folder) {
  const auto resolved = [](const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); };
  const auto leaves_or_hides = [](const fs::path& part) { return part != "." && part.string().starts_with('.'); };
  const fs::path way = resolved(inner).lexically_relative(resolved(folder));
  return std::none_of(way.begin(), way.end(), leaves_or_hides);
}

/// One archive, or one raw file for each input.
std::vector<std::string> input_paths(const PredictOptions& options, const std::string& stem, size_t inputs) {
  if (options.input_files == InputFiles::kArchive) return {result_path(options.input_dir, stem, ".npz")};
  if (inputs == 1) return {result_path(options.input_dir, stem, ".bin")};
  std::vector<std::string> paths;
  for (size_t input = 0; input < inputs; ++input)
    paths.push_back(result_path(options.input_dir, cat(stem, "_", input), ".bin"));
  return paths;
}

void check_result_paths(const PredictOptions& options, const std::vector<SampleSet>& sets, size_t inputs) {
  for (const auto& [flag, folder] :
       {std::pair{"--output-dir", options.output_dir}, {"--save-inputs", options.input_dir}}) {
    require(folder.empty() || !fs::is_directory(options.data) || !is_searched_for_samples(folder, options.data), flag,
            " is in the folder of the samples, where its files would overwrite or pass for samples; choose another");
  }
  FileGuard guard;
  guard.reads(options.container, "the container");
  guard_samples(guard, options.data, "a sample of --data");
  for (const SampleSet& samples : sets) {
    for (const Sequence& sequence : samples.sequences()) {
      const std::optional<SequenceStep> step = samples.step(sequence.first);
      require(!step || options.draw_dir.empty(), "--draw needs single pictures, and these samples are sequences");
      const std::string stem = step ? step->file_stem : samples.stem(sequence.first);
      const std::string role = "the result for " + (step ? step->file_name : samples.name(sequence.first));
      guard.writes(result_path(options.output_dir, stem, ".npz"), role, "choose another --output-dir");
      guard.writes(result_path(options.draw_dir, stem, ".svg"), role, "choose another folder for --draw");
      for (const std::string& path : input_paths(options, stem, inputs))
        guard.writes(path, "the inputs of " + samples.name(sequence.first), "choose another folder for --save-inputs");
    }
  }
}

void save_arrays(const std::string& path, const std::vector<Port>& ports, const std::vector<Tensor>& tensors) {
  std::vector<std::pair<std::string, Tensor>> arrays;
  arrays.reserve(tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index) arrays.emplace_back(ports[index].name, tensors[index]);
  write_result(path, to_npz(arrays));
}

void save_inputs(const PredictOptions& options, const std::string& stem, const Program& program,
                 const std::vector<Tensor>& inputs) {
  const std::vector<std::string> paths = input_paths(options, stem, inputs.size());
  if (options.input_files == InputFiles::kArchive) return save_arrays(paths.front(), program.inputs, inputs);
  for (size_t index = 0; index < inputs.size(); ++index) write_result(paths[index], inputs[index].bytes().view());
}

/// The first release recorded no task, and showed the best classes of any output that looks like scores.
TaskKind task_of_older_container(const std::vector<ModelInterface>& shapes) {
  const auto has_scores = [](const ModelInterface& shape) {
    return std::ranges::any_of(shape.outputs.types, holds_class_scores);
  };
  return std::ranges::all_of(shapes, has_scores) ? TaskKind::kClassify : guess_common_task(shapes);
}

/// Runs one sample, and writes what was asked for.
Prediction predict_sample(const PredictOptions& options, const SampleSet& samples, size_t index, const Task& task,
                          Session& session) {
  constexpr int64_t kDrawingSide = 900;  // Fits a laptop's screen.
  const Program& program = session.program();
  const std::string name = samples.name(index);
  const std::string stem = samples.stem(index);
  const std::vector<Tensor> inputs = samples.load(index);
  const auto stored = with_context(name, [&] { return session.infer(encode_inputs(program, inputs)); });
  if (!options.output_dir.empty()) save_arrays(result_path(options.output_dir, stem, ".npz"), program.outputs, stored);
  if (!options.input_dir.empty()) save_inputs(options, stem, program, encode_inputs(program, inputs));

  Prediction prediction{.sample = name, .task = task, .outputs = decode_outputs(program, stored)};
  const bool has_positions = task.kind() == TaskKind::kDetect || task.kind() == TaskKind::kKeypoints;
  const bool draws = !options.draw_dir.empty();
  std::optional<PlacedPicture> picture = has_positions || draws ? samples.picture(index) : std::nullopt;
  for (size_t number = 0; number < task.answer_count(); ++number) {
    const Answer answer = task.decode(prediction.outputs, number);
    prediction.answers.push_back(picture ? in_picture_pixels(answer, *picture) : answer);
  }
  if (!draws) return prediction;

  if (task.kind() == TaskKind::kSegment && !task.model().inputs.ranges.empty())
    unsupported("--draw needs an input of one size for masks; convert the model without a range");
  if (!picture) picture = picture_of_input(inputs.front(), task.model(), kDrawingSide);
  require(picture.has_value(), "--draw needs pictures, and ", name, " holds none");
  write_result(result_path(options.draw_dir, stem, ".svg"),
               draw_answer(*picture, task, task.decode(prediction.outputs), kDrawingSide));
  return prediction;
}

/// One port's values over the steps of a sequence.
class StepStack {
 public:
  void add(const Tensor& step, const std::string& name) {
    if (steps_++ == 0) type_ = step.type();
    require(step.type() == type_, "'", name, "' changes its shape from step to step, so it cannot be stacked");
    bytes_ += step.bytes().view();
  }

  Tensor stacked() const {
    TensorType type = type_;
    type.shape.insert(type.shape.begin(), steps_);
    return Tensor::copy_of(type, bytes_.data());
  }

 private:
  TensorType type_;
  int64_t steps_ = 0;
  std::string bytes_;
};

/// A step's class or decision, without its score.
std::string choice_text(const Task& task, const Answer& answer) {
  std::vector<std::string> choices;
  if (const auto* decision = std::get_if<Decision>(&answer)) {
    for (size_t index = 0; index < decision->scores.size(); ++index)
      choices.emplace_back(decision->is_yes(index) ? "yes" : "no");
  } else {
    for (const Ranking& row : std::get<Classification>(answer).rows)
      choices.push_back(task.class_name(row.classes.front()));
  }
  return join(choices);
}

void add_step(std::vector<Prediction::Stretch>& stretches, size_t position, const std::string& choice) {
  if (stretches.empty() || stretches.back().choice != choice)
    stretches.push_back({.first = position, .choice = choice});
  stretches.back().end = position + 1;
}

/// Runs the steps of a sequence from a fresh state, and writes their outputs as one file.
Prediction predict_sequence(const PredictOptions& options, const SampleSet& samples, const Sequence& sequence,
                            const Task& task, Session& session) {
  const Program& program = session.program();
  const bool has_short_answers = task.kind() == TaskKind::kClassify || task.kind() == TaskKind::kDecide;
  std::vector<StepStack> stacks(program.outputs.size());
  std::vector<StepStack> fed(options.input_dir.empty() ? 0 : program.inputs.size());
  std::vector<Prediction::Stretch> stretches;
  for (size_t index = sequence.first; index < sequence.first + sequence.count; ++index) {
    const std::vector<Tensor> inputs = samples.load(index);
    with_context(samples.name(index), [&] {
      set_sample(session, {.set = samples, .index = index, .inputs = inputs, .continues = index > sequence.first});
      for (size_t input = 0; input < fed.size(); ++input)
        fed[input].add(encode_inputs(program, inputs)[input], program.inputs[input].name);
      session.run();
      const std::vector<Tensor> outputs = session.outputs();
      for (size_t output = 0; output < stacks.size(); ++output)
        stacks[output].add(outputs[output], program.outputs[output].name);
      if (has_short_answers)
        add_step(stretches, index - sequence.first, choice_text(task, task.decode(decode_outputs(program, outputs))));
    });
  }
  std::vector<Tensor> stored(stacks.size());
  std::ranges::transform(stacks, stored.begin(), &StepStack::stacked);
  const SequenceStep start = samples.step(sequence.first).value();
  if (!options.output_dir.empty())
    save_arrays(result_path(options.output_dir, start.file_stem, ".npz"), program.outputs, stored);
  if (!fed.empty()) {
    std::vector<Tensor> inputs(fed.size());
    std::ranges::transform(fed, inputs.begin(), &StepStack::stacked);
    save_inputs(options, start.file_stem, program, inputs);
  }
  return {.sample = start.file_name, .task = task, .outputs = decode_outputs(program, stored), .stretches = stretches};
}

}  // namespace

void predict(const PredictOptions& options, const Host& host, const std::function<void(const Prediction&)>& receive) {
  Model model = with_only_precision(open_container(options.container, options.keys), options.precision);
  const LoadedContainer container =
      with_context(options.container, [&] { return LoadedContainer(std::move(model), options.backend); });
  const std::vector<SampleSet> sets =
      SampleSet::open(options.data, container.input_signatures(), container.model().preprocessing,
                      SampleSet::Pictures::kToNearest, container.model().sound);
  check_result_paths(options, sets, container.program(0).inputs.size());
  Warnings warnings(host);
  pass_on_notes(sets, host, warnings);

  const std::vector<ModelInterface> shapes = container.interfaces();
  const TaskKind kind = task_named(container.model().task).value_or(task_of_older_container(shapes));

  for (size_t shape = 0; shape < sets.size(); ++shape) {
    const Task task = container_task(kind, shapes[shape], warnings);
    ThreadSessions sessions(container.executable(shape), host.workers.threads);
    const SampleSet& samples = sets[shape];
    const std::vector<Sequence> sequences = samples.sequences();
    host.workers.in_order("", sequences.size(), [&](size_t number, int thread) {
      const Sequence& sequence = sequences[number];
      Prediction prediction = samples.step(sequence.first)
                                  ? predict_sequence(options, samples, sequence, task, sessions[thread])
                                  : predict_sample(options, samples, sequence.first, task, sessions[thread]);
      prediction.seconds_per_step = container.seconds_per_step();
      return [&receive, result = std::move(prediction)] { receive(result); };
    });
    BackendUse::of(container.executable(shape), options.backend, warnings);
  }
}

}  // namespace omf
