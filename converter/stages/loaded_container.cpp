#include "converter/stages/loaded_container.h"

#include <utility>

#include "calibration/runner.h"
#include "converter/stages/task.h"

namespace omf {
namespace {

void append_all(std::vector<Tensor>& tensors, const std::vector<Tensor>& more) {
  tensors.insert(tensors.end(), more.begin(), more.end());
}

}  // namespace

LoadedContainer::LoadedContainer(Model model, const std::string& backend)
    : model_(std::move(model)), shapes_(model_.programs.size()) {
  const LoadOptions options = load_options_for(backend, model_);
  for (size_t shape = 0; shape < model_.heads.size(); ++shape) {
    shapes_[shape].raw_outputs.emplace(model_.programs[shape], model_.heads[shape]);
    shapes_[shape].head = std::make_unique<Executable>(std::move(model_.heads[shape]));
  }
  auto executables = load_programs(std::exchange(model_.programs, {}), options);
  for (size_t shape = 0; shape < shapes_.size(); ++shape) shapes_[shape].executable = std::move(executables[shape]);
  model_.heads.clear();
}

std::vector<Signature> LoadedContainer::input_signatures() const {
  std::vector<Signature> signatures;
  signatures.reserve(shape_count());
  for (size_t shape = 0; shape < shape_count(); ++shape) signatures.push_back(Signature::of_inputs(program(shape)));
  return signatures;
}

std::vector<ModelInterface> LoadedContainer::interfaces() const {
  std::vector<ModelInterface> found;
  for (const LoadedShape& shape : shapes_) {
    const Program& whole = shape.executable->program();
    found.push_back({.inputs = Signature::of_inputs(whole),
                     .outputs = Signature::of(whole, whole.outputs),
                     .preprocessing = model_.preprocessing,
                     .class_names = model_.class_names});
    if (!model_.postprocess.empty()) add_head_classes(parse_head(model_.postprocess), found.back());
  }
  return found;
}

std::optional<double> LoadedContainer::seconds_per_step() const {
  if (!model_.sound || model_.sound->hop == 0) return std::nullopt;
  return static_cast<double>(model_.sound->hop) / model_.sound->sample_rate;
}

Signature LoadedContainer::raw_outputs(size_t shape) const {
  if (!has_head()) return Signature::of(program(shape), program(shape).outputs);
  const Program& head = shapes_[shape].head->program();
  return Signature::of(head, head.inputs);
}

Predictor LoadedContainer::predictor(size_t shape, int threads) const {
  if (!has_head()) return executable_predictor(executable(shape), threads);
  const LoadedShape& loaded = shapes_[shape];
  const auto sessions = std::make_shared<ThreadSessions>(*loaded.executable, threads);
  return [&loaded, sessions](const Sample& sample, int thread) {
    Session& session = (*sessions)[thread];
    set_sample(session, sample);
    std::vector<Tensor> outputs = loaded.raw_outputs->run(session);
    append_all(outputs, session.outputs());
    return outputs;
  };
}

Predictor LoadedContainer::followed_by_head(Predictor raw, size_t shape, int threads) const {
  if (!has_head()) return raw;
  const auto sessions = std::make_shared<ThreadSessions>(*shapes_[shape].head, threads);
  return [model = std::move(raw), sessions](const Sample& sample, int thread) {
    std::vector<Tensor> outputs = model(sample, thread);
    Session& session = (*sessions)[thread];
    append_all(outputs, session.infer(encode_inputs(session.program(), outputs)));
    return outputs;
  };
}

Predictor LoadedContainer::saved_raw_outputs(const std::string& folder, size_t shape) const {
  if (!has_head()) return saved_predictor(folder, program(shape));
  // What is saved are the head's inputs, so they are presented as the outputs of a program.
  const auto ports = std::make_shared<Program>(shapes_[shape].head->program());
  ports->outputs = ports->inputs;
  return [ports, saved = saved_predictor(folder, *ports)](const Sample& sample, int thread) {
    return saved(sample, thread);
  };
}

}  // namespace omf
