#pragma once

#include <functional>

#include "runtime-lite/backend.h"

namespace omf {

/// What a kernel knows when it is prepared. The operation has been validated.
struct KernelSetup {
  const Program& program;
  const Operation& operation;
  const simd::Routines& simd;
  WeightCache& weights;
  simd::Multiply multiply_halves = nullptr;  ///< Set for a layer that is to multiply in FP16.

  size_t input_count() const { return operation.inputs.size(); }
  bool has(size_t index) const { return index < input_count() && operation.inputs[index] != kAbsent; }
  /// The type of an input as a run presents it: compactly stored constants arrive as floats.
  TensorType input(size_t index) const {
    const TensorType& type = program.type(operation.inputs[index]);
    return type.is_quantized() ? type : type.decoded();
  }
  const TensorType& result(size_t index = 0) const { return program.type(operation.outputs[index]); }
  /// An input that has to be constant, as it is stored.
  const Tensor& constant(size_t index) const {
    const Tensor& tensor = program.tensors[operation.inputs[index]].constant;
    if (!tensor) unsupported("its weights are computed at run time; export the model with constant weights");
    return tensor;
  }
};

/// One run of one kernel.
class Call {
 public:
  Call(const Workspace& workspace, const Operation& operation) : workspace_(workspace), operation_(operation) {}

  const Workspace& workspace() const { return workspace_; }
  /// Null for an omitted input.
  template <class T = uint8_t>
  const T* in(size_t index) const {
    if (index >= operation_.inputs.size() || operation_.inputs[index] == kAbsent) return nullptr;
    return reinterpret_cast<const T*>(workspace_.addresses[operation_.inputs[index]]);
  }
  template <class T = uint8_t>
  T* out(size_t index = 0) const {
    return reinterpret_cast<T*>(workspace_.addresses[operation_.outputs[index]]);
  }
  template <class T = uint8_t>
  T* scratch() const {
    return reinterpret_cast<T*>(workspace_.scratch);
  }

  /// Shares [0, count) among the threads as work(begin, end, scratch), if `cycles` of work are worth waking them for.
  /// `work` must not throw, and its results must not depend on how the range is cut.
  template <class Work>
  void parallel(int64_t count, int64_t cycles, const Work& work) const {
    constexpr int64_t kWorthSharing = 12000;
    const int64_t threads = workspace_.pool.size();
    if (threads == 1 || count < 2 || cycles < kWorthSharing) return work(int64_t{0}, count, workspace_.scratch);
    workspace_.pool.run([&](int64_t thread) {
      const int64_t begin = count * thread / threads;
      const int64_t end = count * (thread + 1) / threads;
      if (begin < end) work(begin, end, workspace_.scratch + thread * workspace_.scratch_stride);
    });
  }

 private:
  const Workspace& workspace_;
  const Operation& operation_;
};

/// A prepared operation. Running it allocates nothing and changes no shared state.
struct Kernel {
  std::function<void(const Call&)> run;
  int64_t scratch_bytes = 0;  ///< Per thread.
};

// One per operator, and none for a base class: an operator without its kernel does not compile. They are only asked for
// when some result has elements.
Kernel make_kernel(const Conv2d& op, const KernelSetup& setup);
Kernel make_kernel(const ConvTranspose2d& op, const KernelSetup& setup);
Kernel make_kernel(const FullyConnected& op, const KernelSetup& setup);
Kernel make_kernel(const MatMul& op, const KernelSetup& setup);
Kernel make_kernel(const Attention& op, const KernelSetup& setup);
Kernel make_kernel(const MaxPool2d& op, const KernelSetup& setup);
Kernel make_kernel(const AveragePool2d& op, const KernelSetup& setup);
Kernel make_kernel(const Resize& op, const KernelSetup& setup);
Kernel make_kernel(const GridSample& op, const KernelSetup& setup);
Kernel make_kernel(const NonMaxSuppression& op, const KernelSetup& setup);
Kernel make_kernel(const If& op, const KernelSetup& setup);
Kernel make_kernel(const Loop& op, const KernelSetup& setup);
Kernel make_kernel(const Unary& op, const KernelSetup& setup);
Kernel make_kernel(const Binary& op, const KernelSetup& setup);
Kernel make_kernel(const Where& op, const KernelSetup& setup);
Kernel make_kernel(const Cast& op, const KernelSetup& setup);
Kernel make_kernel(const Convert& op, const KernelSetup& setup);
Kernel make_kernel(const Reinterpret& op, const KernelSetup& setup);
Kernel make_kernel(const Reshape& op, const KernelSetup& setup);
Kernel make_kernel(const Broadcast& op, const KernelSetup& setup);
Kernel make_kernel(const Transpose& op, const KernelSetup& setup);
Kernel make_kernel(const Slice& op, const KernelSetup& setup);
Kernel make_kernel(const Pad& op, const KernelSetup& setup);
Kernel make_kernel(const Concat& op, const KernelSetup& setup);
Kernel make_kernel(const Gather& op, const KernelSetup& setup);
Kernel make_kernel(const GatherElements& op, const KernelSetup& setup);
Kernel make_kernel(const GatherND& op, const KernelSetup& setup);
Kernel make_kernel(const ScatterElements& op, const KernelSetup& setup);
Kernel make_kernel(const ScatterND& op, const KernelSetup& setup);
Kernel make_kernel(const Reduce& op, const KernelSetup& setup);
Kernel make_kernel(const Normalize& op, const KernelSetup& setup);
Kernel make_kernel(const Softmax& op, const KernelSetup& setup);
Kernel make_kernel(const CumSum& op, const KernelSetup& setup);
Kernel make_kernel(const TopK& op, const KernelSetup& setup);
Kernel make_kernel(const Recurrent& op, const KernelSetup& setup);

}  // namespace omf
