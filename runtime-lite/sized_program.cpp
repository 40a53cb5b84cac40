#include "runtime-lite/sized_program.h"

#include <algorithm>
#include <utility>

namespace omf {

SizedProgram::SizedProgram(const Executable& executable)
    : executable_(executable), program_(executable.program()), top_(highest_lengths(program_.ranges)), lengths_(top_) {
  for (const Executable::Stage& stage : executable.stages_) at_top_.push_back(stage.host->new_instance());
  if (top_.size() == 1 && is_carried(program_, 0)) prepare_growth();
}

/// A cache changes its length with every run, and only a few light operations follow it. So those are prepared for all
/// its lengths, unless that would take more than some megabytes.
void SizedProgram::prepare_growth() {
  constexpr int64_t kMostKernels = 1 << 15;
  const Dimension& range = executable_.program().ranges.dimensions.front();
  std::vector<Changes> all;
  int64_t kernels = 0;
  for (int64_t length = range.low; length <= range.high; length += range.step) {
    resize({length});
    kernels += static_cast<int64_t>(latest_.size()) + 1;
    if (kernels > kMostKernels) return;
    return_to_top();
    all.push_back(std::exchange(latest_, {}));
  }
  ahead_ = std::move(all);
}

void SizedProgram::resize(const Lengths& lengths) {
  if (lengths == lengths_) return;
  const std::vector<Dimension>& dimensions = program_.ranges.dimensions;
  for (size_t index = 0; index < lengths.size(); ++index) check_length(dimensions[index], lengths[index]);
  return_to_top();
  if (ahead_.empty()) {
    latest_ = prepare(lengths);
    changes_ = &latest_;
  } else {
    changes_ = &ahead_[(lengths[0] - dimensions[0].low) / dimensions[0].step];
    size_inputs(program_, lengths);
    for (const SizedOperation& sized : *changes_) {
      Operation& operation = program_.operations[sized.index];
      operation.op = sized.op;
      for (size_t result = 0; result < sized.results.size(); ++result)
        program_.tensors[operation.outputs[result]].type.shape = sized.results[result];
    }
  }
  lengths_ = lengths;
}

/// Takes the program from the top to `lengths`, or leaves it there and throws.
SizedProgram::Changes SizedProgram::prepare(const Lengths& lengths) {
  try {
    const std::vector<size_t> changed = apply_lengths(program_, lengths);
    check_fits_plan(program_, changed, executable_.program());
    check_states_fit(program_, lengths);
    Changes changes;
    changes.reserve(changed.size());
    for (const size_t index : changed) changes.push_back(prepare_operation(index));
    return changes;
  } catch (...) {
    program_ = executable_.program();
    throw;
  }
}

SizedProgram::SizedOperation SizedProgram::prepare_operation(size_t index) {
  const Operation& operation = program_.operations[index];
  SizedOperation sized{index, operation.op};
  for (const TensorId id : operation.outputs) sized.results.push_back(program_.type(id).shape);
  const CompileContext context{program_, executable_.simd_, *executable_.lasting_weights_};
  sized.kernel = find_backend("cpu").compile(executable_.stages_[index].range, context);
  sized.instance = sized.kernel->new_instance();
  scratch_bytes_ = std::max(scratch_bytes_, sized.kernel->scratch_bytes());
  return sized;
}

/// Shapes and attributes keep their sizes, so assigning them allocates nothing.
void SizedProgram::return_to_top() {
  const Program& top = executable_.program();
  size_inputs(program_, top_);
  for (const SizedOperation& sized : *std::exchange(changes_, &none_)) {
    const Operation& operation = top.operations[sized.index];
    program_.operations[sized.index].op = operation.op;
    for (const TensorId id : operation.outputs) program_.tensors[id].type.shape = top.type(id).shape;
  }
  lengths_ = top_;
}

void SizedProgram::run(const Workspace& workspace, const Observer& observer) {
  auto changed = changes_->begin();
  for (size_t index = 0; index < at_top_.size(); ++index) {
    const bool is_changed = changed != changes_->end() && changed->index == index;
    PartitionInstance& instance = is_changed ? *(changed++)->instance : *at_top_[index];
    instance.run(workspace, observer);
  }
}

}  // namespace omf
