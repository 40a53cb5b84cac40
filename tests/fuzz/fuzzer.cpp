#include "fuzz/fuzzer.h"

#include <filesystem>
#include <random>

#include "helpers/allocations.h"
#include "runtime-lite/session.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  omf::test::attempt_in_little_memory([&] { omf::test::fuzz({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

namespace omf::test {
namespace {

/// A valid model may take hours.
bool is_quick(const Program& program) {
  constexpr int64_t kMostWork = 2'000'000;
  constexpr int64_t kMostBytes = 200'000;
  for (const Operation& operation : program.operations) {
    if (multiply_accumulates(operation.op, program.operands(operation)) > kMostWork) return false;
  }
  return program.arena_bytes <= kMostBytes;
}

}  // namespace

void attempt_in_little_memory(const std::function<void()>& action) {
  limit_allocation_size(32 << 20);
  attempt(action);
  limit_allocation_size(SIZE_MAX);
}

std::string scratch_file(const std::string& name, std::string_view content) {
  static const TempFolder scratch;
  std::filesystem::remove(scratch / name);  // Faster than truncating, after which a file system flushes.
  return scratch.write(name, content);
}

void exercise(const Program& program) {
  if (!is_quick(program)) return;
  std::minstd_rand random(program.arena_bytes);
  for (const simd::Routines* path : simd::available()) {
    const Executable executable(program, {path});
    Session session(executable);
    std::vector<std::vector<uint8_t>> blocks;
    const auto block_for = [&](const Port& port) {
      return blocks.emplace_back(program.type(port.tensor).bytes() + kSlackBytes).data();
    };
    // Zeros are valid as indices, so they get further. Noise is not.
    const bool noisy = path != simd::available().front();
    for (size_t index = 0; index < program.inputs.size(); ++index) {
      session.lend_input(index, block_for(program.inputs[index]));
      const TensorType& type = program.type(program.inputs[index].tensor);
      if (noisy && type.dtype != DType::kBool) std::generate_n(session.input(index), type.bytes(), std::ref(random));
    }
    for (size_t index = 0; index < program.outputs.size(); ++index)
      session.lend_output(index, block_for(program.outputs[index]));
    attempt([&] {
      session.run();
      session.outputs();
      if (program.ranges.empty()) return;
      Lengths lengths;
      for (const Dimension& range : program.ranges.dimensions)
        lengths.push_back(range.low + static_cast<int64_t>(random()) % range.count() * range.step);
      session.set_lengths(lengths);
      session.run();
    });
  }
}

}  // namespace omf::test
