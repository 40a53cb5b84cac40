#pragma once

#include "runtime-lite/backend.h"

namespace omf {

/// Tries stretches of operations on a device, at load. A driver is closed, and may accept an operator and then fail to
/// build it, or compute something else. So it has to give the CPU's answer on fixed noise before it is trusted.
class DeviceTrial {
 public:
  struct Outcome {
    std::unique_ptr<CompiledPartition> compiled;  ///< Null if it failed.
    std::string failure;
  };
  struct Culprit {
    size_t operation = 0;
    std::string failure;
  };

  /// `constants` holds, per tensor, those that a run reads. All three must outlive this.
  DeviceTrial(const Backend& device, const CompileContext& context, const std::vector<Tensor>& constants);

  Outcome run(const Partition& range);
  /// The first operation with which the start of a failed range stops working. If it fails on its own too, the fault is
  /// likely to be in its kind, so the later operations of that kind that do the same follow it.
  std::vector<Culprit> find_culprits(const Partition& range, std::string failure);

 private:
  Culprit bisect(const Partition& range, std::string failure);
  /// The results that are used after the range, as floats.
  std::vector<std::vector<float>> run_on_noise(const CompiledPartition& compiled, const Partition& range);
  void fill_inputs(const Partition& range);

  const Backend& device_;
  const CompileContext& context_;
  std::vector<int64_t> last_uses_;
  std::shared_ptr<uint8_t> arena_;
  std::vector<uint8_t*> addresses_;
  ThreadPool pool_{1};
};

}  // namespace omf
