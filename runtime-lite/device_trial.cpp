#include "runtime-lite/device_trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <set>

#include "format/half.h"

namespace omf {
namespace {

/// Rounding in FP16 or INT8 adds up to a few percent along a deep network. Wrong weights or axes give about 100%.
bool agrees_with_cpu(const std::vector<float>& found, const std::vector<float>& expected) {
  constexpr double kMostError = 0.25;
  double error = 0;
  double size = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    // Noise may well lead to a root of a negative number, or to more than FP16 holds.
    if (!(std::fabs(expected[index]) < kHalfMax)) continue;
    error += std::fabs(static_cast<double>(found[index]) - expected[index]);
    size += std::fabs(expected[index]) + kHalfSmallestNormal;
  }
  return error <= kMostError * size;
}

/// Any level for 8 bits, -1 to 1 for floats, and zero for what may be an index.
void fill_with_noise(const TensorType& type, uint8_t* data, std::minstd_rand& random) {
  std::memset(data, 0, type.bytes());
  if (!type.is_real()) return;
  std::uniform_real_distribution<float> value(-1, 1);
  for (int64_t index = 0; index < type.elements(); ++index) {
    if (type.is_quantized()) {
      data[index] = static_cast<uint8_t>(random());
    } else {
      reinterpret_cast<float*>(data)[index] = value(random);
    }
  }
}

}  // namespace

DeviceTrial::DeviceTrial(const Backend& device, const CompileContext& context, const std::vector<Tensor>& constants)
    : device_(device),
      context_(context),
      last_uses_(context.program.last_uses()),
      arena_(Bytes::allocate(context.program.arena_bytes)) {
  for (size_t id = 0; id < constants.size(); ++id) {
    addresses_.push_back(constants[id] ? const_cast<uint8_t*>(constants[id].data<uint8_t>())
                                       : arena_.get() + context.program.tensors[id].arena_offset);
  }
}

void DeviceTrial::fill_inputs(const Partition& range) {
  const Program& program = context_.program;
  std::minstd_rand random;
  std::set<TensorId> known{kAbsent};
  for (size_t index = range.first; index < range.first + range.count; ++index) {
    const Operation& operation = program.operations[index];
    for (const TensorId id : operation.inputs) {
      if (known.insert(id).second && !program.tensors[id].constant)
        fill_with_noise(program.type(id), addresses_[id], random);
    }
    known.insert(operation.outputs.begin(), operation.outputs.end());
  }
}

std::vector<std::vector<float>> DeviceTrial::run_on_noise(const CompiledPartition& compiled, const Partition& range) {
  fill_inputs(range);
  const int64_t scratch_bytes = compiled.scratch_bytes() + kSlackBytes;
  const auto scratch = Bytes::allocate(scratch_bytes);
  compiled.new_instance()->run({addresses_.data(), pool_, scratch.get(), scratch_bytes}, {});

  std::vector<std::vector<float>> results;
  const int64_t end = range.first + range.count;
  for (int64_t index = range.first; index < end; ++index) {
    for (const TensorId id : context_.program.operations[index].outputs) {
      if (last_uses_[id] >= end)
        results.push_back(Tensor::copy_of(context_.program.type(id), addresses_[id]).to_floats());
    }
  }
  return results;
}

DeviceTrial::Outcome DeviceTrial::run(const Partition& range) {
  try {
    std::unique_ptr<CompiledPartition> compiled = device_.compile(range, context_);
    const auto found = run_on_noise(*compiled, range);
    const auto expected = run_on_noise(*find_backend("cpu").compile(range, context_), range);
    require(std::equal(found.begin(), found.end(), expected.begin(), agrees_with_cpu),
            "the device computes something else than the CPU");
    return {std::move(compiled), ""};
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

DeviceTrial::Culprit DeviceTrial::bisect(const Partition& range, std::string failure) {
  uint32_t working = 0;
  uint32_t failing = range.count;
  while (failing - working > 1) {
    Partition start = range;
    start.count = (working + failing) / 2;
    Outcome outcome = run(start);
    if (outcome.compiled != nullptr) {
      working = start.count;
    } else {
      failing = start.count;
      failure = std::move(outcome.failure);
    }
  }
  return {range.first + working, std::move(failure)};
}

std::vector<DeviceTrial::Culprit> DeviceTrial::find_culprits(const Partition& range, std::string failure) {
  const std::vector<Operation>& operations = context_.program.operations;
  const auto run_alone = [&](size_t operation) {
    return run({range.device, static_cast<uint32_t>(operation), 1, range.half_precision});
  };
  std::vector<Culprit> culprits{bisect(range, std::move(failure))};
  const size_t first = culprits.front().operation;
  const bool has_failed_alone = first == range.first;
  if (!has_failed_alone && run_alone(first).compiled != nullptr) return culprits;

  const std::string_view kind = name_of(operations[first].op);
  for (size_t index = first + 1; index < range.first + range.count; ++index) {
    if (name_of(operations[index].op) != kind) continue;
    Outcome outcome = run_alone(index);
    if (outcome.compiled == nullptr) culprits.push_back({index, std::move(outcome.failure)});
  }
  return culprits;
}

}  // namespace omf
