#include "calibration/recorded_state.h"

#include <mutex>

#include "calibration/runner.h"

namespace omf {
namespace {

class RecordedSteps final : public SampleSource {
 public:
  RecordedSteps(SampleSet sequences, const Program& program, const std::vector<OpenState>& states,
                const Workers& workers)
      : steps_(std::move(sequences)),
        ports_{.count = states.size(), .first_output = program.outputs.size() - states.size()},
        runner_(std::make_unique<GraphRunner>(Lowered{.program = program}, workers.threads, nullptr)),
        recorded_(steps_.size()) {
    std::vector<Tensor> initial(states.size());
    std::ranges::transform(states, initial.begin(), &OpenState::initial);

    const std::vector<Sequence> all = steps_.sequences();
    workers.for_each("following the state", all.size(), [&](size_t number, int thread) {
      const Sequence& sequence = all[number];
      std::vector<Tensor> state = initial;
      for (size_t position = 0; position < sequence.count; ++position) {
        if (position % stride_for(state) == 0) recorded_[sequence.first + position] = state;
        if (position + 1 < sequence.count) state = state_after(sequence.first + position, state, thread);
      }
    });
    if (std::ranges::none_of(recorded_, [](const auto& state) { return state.empty(); })) runner_.reset();
  }

  size_t size() const override { return steps_.size(); }
  std::string name(size_t index) const override { return steps_.name(index); }
  std::string stem(size_t index) const override { return steps_.stem(index); }
  bool is_synthetic() const override { return steps_.is_synthetic(); }
  std::optional<SequenceStep> step(size_t index) const override { return steps_.step(index); }
  StatePorts state_ports() const override { return ports_; }

  std::vector<Tensor> load(size_t index) const override {
    size_t known = index;
    while (recorded_[known].empty()) --known;
    std::vector<Tensor> state = recorded_[known];
    for (; known < index; ++known) {
      const std::lock_guard lock(mutex_);
      state = state_after(known, state, /*thread=*/0);
    }
    return inputs_with(index, state);
  }

 private:
  /// Of a large state, only every n-th is kept, and the others are computed again from those.
  size_t stride_for(const std::vector<Tensor>& state) const {
    constexpr size_t kMostRecordedBytes = size_t{512} << 20;
    size_t bytes = 0;
    for (const Tensor& part : state) bytes += part.bytes().size();
    return 1 + bytes * steps_.size() / kMostRecordedBytes;
  }

  std::vector<Tensor> inputs_with(size_t index, const std::vector<Tensor>& state) const {
    std::vector<Tensor> inputs = steps_.load(index);
    inputs.insert(inputs.end(), state.begin(), state.end());
    return inputs;
  }

  std::vector<Tensor> state_after(size_t index, const std::vector<Tensor>& before, int thread) const {
    const std::vector<Tensor> inputs = inputs_with(index, before);
    return ports_.state_in(with_context(cat("sample ", name(index)), [&] { return runner_->run(inputs, thread); }));
  }

  SampleSet steps_;
  StatePorts ports_;
  std::unique_ptr<GraphRunner> runner_;
  mutable std::mutex mutex_;                   ///< Guards the runner once the recording is done.
  std::vector<std::vector<Tensor>> recorded_;  ///< Per step, the state before it, or nothing.
};

}  // namespace

SampleSet with_recorded_state(const SampleSet& sequences, const Graph& graph, const std::vector<OpenState>& states,
                              const Workers& workers) {
  if (states.empty() || sequences.empty()) return sequences;
  return with_recorded_state(sequences, lower(graph).program, states, workers);
}

SampleSet with_recorded_state(const SampleSet& sequences, const Program& program, const std::vector<OpenState>& states,
                              const Workers& workers) {
  if (states.empty() || sequences.empty()) return sequences;
  const SampleSet steps =
      SampleSet(std::make_shared<RecordedSteps>(sequences, program, states, workers)).with_cache(sequences.cache());
  return steps.with_labels_of(sequences);
}

}  // namespace omf
