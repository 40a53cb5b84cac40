#include "calibration/recorded_state.h"

#include <mutex>

#include "calibration/runner.h"

namespace omf {
namespace {

class RecordedSteps final : public SampleSource {
 public:
  RecordedSteps(SampleSet sequences, const Graph& graph, const std::vector<OpenState>& states, const Workers& workers)
      : steps_(std::move(sequences)),
        ports_{.count = states.size(), .first_output = graph.outputs.size() - states.size()},
        runner_(std::make_unique<GraphRunner>(graph, workers.threads)),
        recorded_(steps_.size()) {
    std::vector<Tensor> initial;
    size_t state_bytes = 0;
    for (const OpenState& state : states) {
      initial.push_back(state.initial);
      state_bytes += state.initial.bytes().size();
    }
    // Beyond this, only every n-th state is kept, and the others are computed again from those.
    constexpr size_t kMostRecordedBytes = size_t{512} << 20;
    const size_t stride = 1 + state_bytes * steps_.size() / kMostRecordedBytes;

    const std::vector<Sequence> all = steps_.sequences();
    workers.for_each("following the state", all.size(), [&](size_t number, int thread) {
      const Sequence& sequence = all[number];
      std::vector<Tensor> state = initial;
      for (size_t position = 0; position < sequence.count; ++position) {
        if (position % stride == 0) recorded_[sequence.first + position] = state;
        if (position + 1 < sequence.count) state = state_after(sequence.first + position, state, thread);
      }
    });
    if (stride == 1) runner_.reset();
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
  const SampleSet steps =
      SampleSet(std::make_shared<RecordedSteps>(sequences, graph, states, workers)).with_cache(sequences.cache());
  return steps.with_labels_of(sequences);
}

}  // namespace omf
