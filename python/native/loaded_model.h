#pragma once

#include <map>
#include <mutex>

#include "calibration/samples/npy.h"
#include "cli/flag.h"
#include "converter/stages/loaded_container.h"

namespace omf::python {

/// A container with a session for each of its shapes. Threads take turns at it, and none needs the GIL.
class LoadedModel {
 public:
  struct Output {
    std::string name;
    bool has_batch_axis = false;  ///< Its first axis is as long as the first input's.
    bool has_fixed_shape = true;
    std::vector<Tensor> per_sample;
  };

  /// Takes the container as "file", and those flags of `omforge run` that are about loading it.
  explicit LoadedModel(const Settings& settings);

  std::vector<std::string> input_names() const { return signatures_.front().names; }
  /// The arrays hold one sample or several, as a sample file does. Each goes on from the state that the last has left.
  std::vector<Output> run(const std::vector<StoredArray>& arrays);

  void reset_state();
  std::string save_state();
  void restore_state(std::string_view saved);

 private:
  /// The first shape that the arrays fit, and its inputs at their lengths.
  std::pair<size_t, Signature> shape_for(const std::vector<StoredArray>& arrays) const;
  Session& session(size_t shape);
  /// That of the only shape: with several, it is not known which a state is for.
  StateBuffers& state();

  int threads_ = 1;
  std::unique_ptr<LoadedContainer> container_;
  std::vector<Signature> signatures_;
  std::mutex mutex_;  ///< Guards the sessions.
  std::map<size_t, Session> sessions_;
};

}  // namespace omf::python
