#include "runtime-lite/assignment.h"

#include <utility>

#include "runtime-lite/device_trial.h"
#include "runtime-lite/half_arithmetic.h"

namespace omf {
namespace {

class Assigner {
 public:
  Assigner(const CompileContext& context, const std::vector<Tensor>& constants)
      : context_(context), constants_(constants) {
    made_.refusals.resize(context.program.operations.size());
  }

  void offer_partitions(const Backend& npu) {
    for (const Partition& partition : context_.program.partitions) {
      const Backend& backend = partition.device == Device::kNpu ? npu : cpu_;
      if (asks_for_half_arithmetic(partition)) {
        add_half_arithmetic(partition, npu);
      } else if (backend.runs_on_host()) {
        made_.stretches.push_back({partition, &backend});
      } else {
        offer(backend, partition);
      }
    }
  }

  /// What no device has taken is joined first, so that tensors stay on the GPU from one partition to the next.
  void offer_the_rest(const Backend& gpu, size_t kept_at_end) {
    const size_t count = made_.refusals.size();
    const auto limit = static_cast<uint32_t>(count - std::min(count, kept_at_end));
    uint32_t first = 0;
    const auto offer_up_to = [&](uint32_t end) {
      const uint32_t middle = std::clamp(limit, first, end);
      if (first < middle) offer(gpu, {Device::kCpu, first, middle - first});
      if (middle < end) made_.stretches.push_back({{Device::kCpu, middle, end - middle}, &cpu_});
    };
    for (Assignment::Stretch& stretch : std::exchange(made_.stretches, {})) {
      if (stretch.device == nullptr) continue;
      offer_up_to(stretch.range.first);
      first = stretch.range.first + stretch.range.count;
      made_.stretches.push_back(std::move(stretch));
    }
    offer_up_to(static_cast<uint32_t>(count));
  }

  /// A stretch for each operation, so that a session can replace just those that a length changes.
  void keep_on_cpu_one_by_one(bool was_device_wanted) {
    for (uint32_t index = 0; index < made_.refusals.size(); ++index) {
      made_.stretches.push_back({{Device::kCpu, index, 1}, &cpu_});
      if (was_device_wanted) made_.refusals[index] = "a device needs fixed shapes, and this model has ranges";
    }
  }

  Assignment finish() { return std::move(made_); }

 private:
  void add_half_arithmetic(const Partition& partition, const Backend& npu) {
    // Whoever has the NPU simulated wants the device's results, so FP16 is imitated too if this CPU has none.
    const bool imitates = &npu == &find_backend("simulated-npu");
    made_.stretches.push_back({partition, imitates ? &npu : &cpu_});
    if (imitates || context_.simd.multiply_halves != nullptr) return;
    for (size_t index = partition.first; index < partition.first + partition.count; ++index) {
      if (suits_half_arithmetic(context_.program, context_.program.operations[index]))
        made_.refusals[index] = "this CPU has no FP16 arithmetic, so the layer multiplies in FP32";
    }
  }

  /// A device refuses a whole graph for one operator, so the partition is cut around those.
  void offer(const Backend& device, const Partition& partition) {
    // Each search takes several builds, and a device that fails at everything would make the load endless.
    constexpr int kMostSearches = 8;
    int searches = 0;
    std::vector<std::string> objections = device.objections(partition, context_);
    DeviceTrial trial(device, context_, constants_);
    for (uint32_t begin = 0; begin < partition.count;) {
      uint32_t end = begin;
      int64_t work = 0;
      for (; end < partition.count && objections[end] == objections[begin]; ++end) {
        const Operation& operation = context_.program.operations[partition.first + end];
        work += multiply_accumulates(operation.op, context_.program.operands(operation));
      }
      const Partition range{partition.device, partition.first + begin, end - begin, partition.half_precision};
      DeviceTrial::Outcome outcome{nullptr, objections[begin]};
      const bool is_light_remnant = work == 0 && range.count < partition.count;
      if (outcome.failure.empty() && is_light_remnant) outcome.failure = "too little work to be worth a transfer";
      if (outcome.failure.empty()) {
        outcome = trial.run(range);
        if (outcome.compiled == nullptr && searches++ < kMostSearches) {
          for (const DeviceTrial::Culprit& culprit : trial.find_culprits(range, outcome.failure))
            objections[culprit.operation - partition.first] = culprit.failure;
          continue;
        }
      }
      record(device, range, std::move(outcome));
      begin = end;
    }
  }

  void record(const Backend& device, const Partition& range, DeviceTrial::Outcome outcome) {
    const bool is_taken = outcome.compiled != nullptr;
    made_.stretches.push_back({range, &cpu_, is_taken ? &device : nullptr, std::move(outcome.compiled)});
    for (size_t index = range.first; !is_taken && index < range.first + range.count; ++index) {
      std::string& refusal = made_.refusals[index];
      refusal += cat(refusal.empty() ? "" : "; ", outcome.failure);
    }
  }

  const CompileContext& context_;
  const std::vector<Tensor>& constants_;
  const Backend& cpu_ = find_backend("cpu");
  Assignment made_;
};

}  // namespace

Assignment assign_to_backends(const LoadOptions& options, const CompileContext& context,
                              const std::vector<Tensor>& constants) {
  Assigner assigner(context, constants);
  if (!context.program.ranges.empty()) {
    assigner.keep_on_cpu_one_by_one(options.gpu != nullptr);
    return assigner.finish();
  }
  assigner.offer_partitions(options.npu != nullptr ? *options.npu : find_backend("simulated-npu"));
  if (options.gpu != nullptr) assigner.offer_the_rest(*options.gpu, options.head_operations);
  return assigner.finish();
}

}  // namespace omf
