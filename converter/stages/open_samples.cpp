#include "converter/stages/open_samples.h"

#include <filesystem>
#include <set>

#include "calibration/labels/read_labels.h"
#include "calibration/recorded_state.h"
#include "calibration/samples/input_folders.h"
#include "converter/stages/ranges.h"
#include "converter/stages/task.h"
#include "runtime-lite/preprocess.h"
#include "support/cache.h"

namespace omf {
namespace {

/// One set per shape. They are empty if no path is given.
std::vector<SampleSet> open_if_given(const std::string& path, const std::vector<Signature>& inputs,
                                     const Preprocessing& steps, const std::optional<SoundInput>& sound) {
  if (path.empty()) return std::vector<SampleSet>(inputs.size());
  return SampleSet::open(path, inputs, steps, SampleSet::Pictures::kToAll, sound);
}

void check_preprocessing(const Preprocessing& steps, const ImageOptions& given, const std::vector<Signature>& inputs,
                         Warnings& warnings) {
  require(!inputs.front().types.empty(), "image preprocessing needs a model with an input");
  const size_t pictured = main_picture_input(inputs.front());
  for (const Signature& shape : inputs) check_image_input(steps, shape.types[pictured]);
  if (!inputs.front().types[pictured].is_real()) return;
  if (given.mean.empty() && given.deviation.empty())
    warnings.add("without --mean and --std, pixels reach the model as 0 to 255");
  if (!given.deviation.empty() && given.deviation.front() < 1)
    warnings.add("--mean and --std are on the 0 to 255 scale: torchvision's 0.229 is 58.395");
}

/// The options, with the normalization that the model's file names unless the user has given one.
ConvertOptions with_own_normalization(ConvertOptions options, const PreparedModel& model, const Host& host) {
  ImageOptions& image = options.image;
  const bool is_given = !image.mean.empty() || !image.deviation.empty();
  if (!model.normalization || is_given) return options;
  image.mean = model.normalization->mean;
  image.deviation = model.normalization->deviation;
  if (!image.layout) image.layout = Layout::kNhwc;
  host.notice("--mean and --std are taken from the model's metadata");
  return options;
}

SampleOrigin origin_of_reported(const ConvertOptions& options) {
  if (!options.eval.empty()) return SampleOrigin::kEvaluation;
  return options.calib.empty() ? SampleOrigin::kSynthetic : SampleOrigin::kCalibration;
}

SampleSet reported_samples(SampleOrigin origin, const ShapeSamples& samples, const Signature& inputs) {
  if (origin == SampleOrigin::kEvaluation) return samples.evaluation;
  return origin == SampleOrigin::kCalibration ? samples.calibration : stand_in_samples(inputs);
}

/// Fills in `reported`, and gives it and the other samples of the prepared graph the state that goes with each step.
void record_states(ShapeSamples& samples, SampleOrigin origin, const PreparedShape& shape, const Host& host,
                   Warnings& warnings) {
  const auto record = [&](const SampleSet& sequences) {
    if (shape.ranged) return with_recorded_state(sequences, shape.ranged->model.program, shape.states, host.workers);
    return with_recorded_state(sequences, shape.graph, shape.states, host.workers);
  };
  if (!shape.states.empty() && !samples.calibration.empty() && !samples.calibration.has_sequences()) {
    warnings.add(
        "the model has state, but each calibration sample is a single step, so its range is not known; give "
        "sound files with --hop, or the steps of each stream stacked in one array");
  }
  samples.reported = record(samples.checked);
  samples.calibration = origin == SampleOrigin::kCalibration && !samples.reported.has_labels()
                            ? samples.reported
                            : record(samples.calibration);
  if (origin == SampleOrigin::kEvaluation) samples.evaluation = samples.reported;
}

using Digests = std::set<crypto::Digest>;

Digests digests_of_files(const std::string& path) {
  Digests digests;
  for (const std::string& file : SampleSet::files_of(path)) {
    if (std::filesystem::is_regular_file(file)) digests.insert(digest_of_file(file));
  }
  return digests;
}

Digests digests_of_values(const std::vector<SampleSet>& sets) {
  Digests digests;
  for (const SampleSet& samples : sets) {
    for (size_t index = 0; index < samples.size(); ++index) {
      std::string values;
      for (const Tensor& input : samples.load(index)) values += input.bytes().view();
      digests.insert(crypto::sha256(values));
    }
  }
  return digests;
}

/// By content, since samples are often copied from one folder to the other. Arrays are also cut from one stack into
/// several files, so their values are compared. Decoding every picture for that would take long, and any two
/// sound files may share a window of silence.
size_t count_shared_samples(const ConvertOptions& options, const std::vector<SampleSet>& calibration,
                            const std::vector<SampleSet>& evaluation) {
  const bool has_pictures = calibration.front().has_pictures() || evaluation.front().has_pictures();
  const bool by_file = has_pictures || options.sound.sample_rate > 0;
  const Digests fitted = by_file ? digests_of_files(options.calib) : digests_of_values(calibration);
  const Digests reported = by_file ? digests_of_files(options.eval) : digests_of_values(evaluation);
  return std::ranges::count_if(reported, [&](const crypto::Digest& digest) { return fitted.contains(digest); });
}

/// The graph whose outputs an app gets.
const Graph& last_part(const PreparedShape& shape) { return shape.head ? shape.head->graph : shape.imported; }

ModelInterface interface_of(const PreparedShape& shape, const std::optional<Preprocessing>& preprocessing,
                            const std::vector<std::string>& class_names) {
  ModelInterface interface {
    .inputs = shape.inputs, .outputs = Signature::of(last_part(shape), last_part(shape).outputs),
    .preprocessing = preprocessing, .class_names = class_names
  };
  if (shape.head) add_head_classes(shape.head->spec, interface);
  return interface;
}

}  // namespace

void pass_on_notes(const std::vector<SampleSet>& sets, const Host& host, Warnings& warnings) {
  std::set<std::string> said;
  for (const SampleSet& samples : sets) {
    for (const SampleNote& note : samples.notes()) {
      if (note.is_warning) {
        warnings.add(note.text);
      } else if (said.insert(note.text).second) {
        host.notice(note.text);
      }
    }
  }
}

SampleSet with_labels_if_given(const std::string& path, const std::optional<OwnMetric>& metric,
                               const SampleSet& samples, const Task& task) {
  if (metric) return with_labels_of_metric(*metric, samples, task);
  if (path.empty() || samples.empty()) return samples;
  const bool labels_each_element =
      task.kind() == TaskKind::kSegment || ((task.kind() == TaskKind::kRegress || task.kind() == TaskKind::kDecide) &&
                                            task.model().outputs.types[task.output_index(0)].elements() > 1);
  if (labels_each_element && !task.model().inputs.ranges.empty())
    unsupported("--labels for --task=", name_of(task.kind()), " need inputs of one size; give --dim no range");
  return with_labels_from(path, samples, task);
}

size_t OpenedSamples::calibrated_shape() const {
  const auto count = [](const ShapeSamples& shape) { return shape.calibration.size(); };
  return std::ranges::max_element(shapes, {}, count) - shapes.begin();
}

SampleSet stand_in_samples(const Signature& inputs) {
  constexpr size_t kCount = 4;  // Noise shows that the container runs. More of it would show no more.
  return SampleSet::synthetic(inputs, kCount);
}

OpenedSamples open_samples(const ConvertOptions& options, const PreparedModel& model, const Host& host,
                           Warnings& warnings) {
  const std::vector<Signature> inputs = model.input_signatures();
  const ConvertOptions completed = with_own_normalization(options, model, host);
  const Preprocessing steps = completed.preprocessing_for(inputs.front());
  const std::optional<SoundInput> sound = options.sound.resolve(inputs);
  if (sound) host.notice("sound: " + describe_sound(*sound, inputs.front().types.front()));
  const std::vector<SampleSet> calibration = open_if_given(options.calib, inputs, steps, sound);
  const std::vector<SampleSet> evaluation = open_if_given(options.eval, inputs, steps, sound);
  pass_on_notes(calibration, host, warnings);
  pass_on_notes(evaluation, host, warnings);

  OpenedSamples opened{.origin = origin_of_reported(options), .sound = sound};
  require(options.labels.empty() || opened.origin != SampleOrigin::kSynthetic, "--labels needs samples; give --eval");
  if (completed.image.any() || calibration.front().has_pictures() || evaluation.front().has_pictures()) {
    check_preprocessing(steps, completed.image, inputs, warnings);
    opened.preprocessing = steps;
    if (inputs.front().types.size() > 1)
      host.notice("the runtime's image functions serve models with one input, so the app prepares these pictures");
  }
  if (!options.calib.empty() && !options.eval.empty()) {
    const size_t shared = count_shared_samples(options, calibration, evaluation);
    opened.evaluation_repeats_calibration = shared > 0;
    if (shared > 0) host.notice(cat("--eval shares ", shared, " sample(s) with --calib, so the report may flatter"));
  }

  const bool names_are_given = !options.class_names.empty();
  const std::vector<std::string> class_names =
      names_are_given ? read_class_names(options.class_names) : model.class_names;
  std::vector<ModelInterface> interfaces;
  for (const PreparedShape& shape : model.shapes)
    interfaces.push_back(interface_of(shape, opened.preprocessing, class_names));
  const std::optional<TaskKind> stated = stated_task(options.check.task, options.postprocess);
  opened.task_was_guessed = !stated;
  const TaskKind kind =
      stated ? *stated : guess_common_task(interfaces, output_traits(last_part(model.shapes.front())), options.labels);

  for (size_t index = 0; index < inputs.size(); ++index) {
    ShapeSamples shape{
        .task = names_are_given ? Task(kind, interfaces[index]) : container_task(kind, interfaces[index], warnings),
        .calibration = calibration[index].with_cache(host.cache),
        .evaluation = evaluation[index].with_cache(host.cache)};
    shape.checked = with_labels_if_given(options.labels, options.check.metric,
                                         reported_samples(opened.origin, shape, inputs[index]), shape.task);
    record_states(shape, opened.origin, model.shapes[index], host, warnings);
    opened.shapes.push_back(std::move(shape));
  }
  return opened;
}

}  // namespace omf
