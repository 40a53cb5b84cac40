#pragma once

#include <span>

#include "calibration/samples/samples.h"
#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf {

/// Sessions of one executable, one per worker thread, each made when it is first needed.
class ThreadSessions {
 public:
  ThreadSessions(const Executable& executable, int threads) : executable_(executable), sessions_(threads) {}
  Session& operator[](int thread) {
    if (sessions_[thread] == nullptr) sessions_[thread] = std::make_unique<Session>(executable_);
    return *sessions_[thread];
  }

 private:
  const Executable& executable_;
  std::vector<std::unique_ptr<Session>> sessions_;
};

/// Runs a graph on runtime-lite and shows its values as they are computed.
class GraphRunner {
 public:
  /// Receives each input and each result while its bytes are in place.
  using Watch = std::function<void(ValueId, const uint8_t* data)>;

  GraphRunner(const Graph& graph, int threads, std::vector<Partition> partitions = {}, WeightCache* weights = nullptr);
  GraphRunner(Lowered lowered, int threads, WeightCache* weights);

  std::vector<Tensor> run(const std::vector<Tensor>& inputs, int thread, const Watch& watch = {});
  /// The same for the next step of a sequence, from the state that the thread's last run left.
  std::vector<Tensor> run_next(const std::vector<Tensor>& inputs, int thread);
  /// The same for a sample, whose name any error then carries.
  std::vector<Tensor> run(const SampleSet& samples, size_t index, int thread, const Watch& watch = {});

 private:
  std::vector<ValueId> values_;
  Executable executable_;
  ThreadSessions sessions_;
};

inline std::span<const float> as_floats(const uint8_t* data, const TensorType& type) {
  return {reinterpret_cast<const float*>(data), static_cast<size_t>(type.elements())};
}

}  // namespace omf
