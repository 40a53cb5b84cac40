#include "converter/lengths/reference.h"

#include <deque>
#include <map>
#include <mutex>

#include "converter/lengths/alike.h"
#include "optimizer/lower.h"
#include "optimizer/states.h"

namespace omf {
namespace {

/// Imports once for each length, and holds the weights, as they are and packed, only once for all.
class ImportsByLength {
 public:
  explicit ImportsByLength(ImportAt import_at) : import_at_(std::move(import_at)) {}

  /// Its states are open.
  std::shared_ptr<const Executable> at(const Lengths& lengths) {
    constexpr size_t kMostKept = 512;  // Sentences repeat their lengths. Clips of sound hardly do.
    const std::lock_guard lock(mutex_);
    if (kept_.contains(lengths)) return kept_.at(lengths);
    Graph graph = import_at_(lengths);
    open_states(graph);
    // Lengths at which import goes another way number their values in another way.
    const auto [alike, is_first] = by_value_count_.try_emplace(graph.values.size(), graph.values);
    if (!is_first) share_equal_constants(graph.values, alike->second);
    auto executable = std::make_shared<const Executable>(lower(graph).program, LoadOptions{.weights = &weights_});
    if (kept_.size() < kMostKept) kept_[lengths] = executable;
    return executable;
  }

 private:
  ImportAt import_at_;
  std::mutex mutex_;  ///< Guards the rest.
  WeightCache weights_;
  std::map<size_t, std::deque<Value>> by_value_count_;
  std::map<Lengths, std::shared_ptr<const Executable>> kept_;
};

class ReferenceAtOwnLengths {
 public:
  ReferenceAtOwnLengths(const Program& program, ImportAt import_at, int threads)
      : ranges_(program.ranges), outputs_(program.outputs.size()), imports_(std::move(import_at)), states_(threads) {
    for (const State& state : program.states) initial_.push_back(program.tensors[state.initial].constant);
  }

  std::vector<Tensor> run(const Sample& sample, int thread) {
    std::vector<Tensor>& state = states_[thread];
    if (!sample.continues) state = initial_;
    std::vector<Tensor> inputs = sample.inputs;
    inputs.insert(inputs.end(), state.begin(), state.end());

    const std::shared_ptr<const Executable> model = imports_.at(lengths_shown_by(inputs));
    // Samples that were loaded for a container may be FP16 where the model takes FP32.
    std::vector<Tensor> outputs = Session(*model).infer(encode_inputs(model->program(), std::move(inputs)));
    state.assign(outputs.begin() + static_cast<ptrdiff_t>(outputs_), outputs.end());
    outputs.resize(outputs_);
    return outputs;
  }

 private:
  Lengths lengths_shown_by(const std::vector<Tensor>& inputs) const {
    Lengths lengths = lowest_lengths(ranges_);
    for (size_t input = 0; input < inputs.size(); ++input)
      read_lengths(ranges_, input, inputs[input].shape().size(), inputs[input].shape(), lengths);
    for (size_t index = 0; index < lengths.size(); ++index) check_length(ranges_.dimensions[index], lengths[index]);
    return lengths;
  }

  Ranges ranges_;
  size_t outputs_;
  ImportsByLength imports_;
  std::vector<Tensor> initial_;
  std::vector<std::vector<Tensor>> states_;  ///< Per thread, after its last run.
};

}  // namespace

Predictor predictor_at_own_lengths(const Program& program, ImportAt import_at, int threads) {
  const auto reference = std::make_shared<ReferenceAtOwnLengths>(program, std::move(import_at), threads);
  return [reference](const Sample& sample, int thread) { return reference->run(sample, thread); };
}

}  // namespace omf
