#pragma once

#include "runtime-lite/backend.h"

/// The backends, for the table in registry.cpp. All other code finds them by name.
namespace omf::backends {

/// Runs every operation on the CPU kernels.
const Backend& cpu();

/// Stands in for an NPU: the CPU kernels, with results rounded to the partition's number format. It predicts the
/// device's accuracy, and says nothing about its speed.
const Backend& simulated_npu();

/// OpenHarmony's Neural Network Runtime. Where that is missing it objects to every operation.
const Backend& nnrt();

/// OpenCL, on a GPU if there is one and otherwise on any device. With `halves`, tensors are stored in 16 bits.
const Backend& opencl(bool halves);
/// The same, but only on a GPU.
const Backend& gpu(bool halves);

}  // namespace omf::backends
