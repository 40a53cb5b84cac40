#pragma once

#include <optional>
#include <string>

#include "converter/host.h"
#include "runtime-lite/executable.h"

/// What becomes of --backend. An empty name stands for the default, which simulates an NPU.
namespace omf {

/// What has really run on a backend.
struct BackendUse {
  std::string name;  ///< The default is "simulated-npu" for a program with NPU partitions, and otherwise "cpu".
  bool is_device = false;
  bool simulates_npu = false;
  double share = 0;           ///< Of the multiply-accumulates.
  double real_npu_share = 0;  ///< The same for a real NPU, whatever was asked for.

  /// A failed run moves work to the CPU, so ask after the runs. It warns of all that the backend was meant to run and
  /// did not.
  static BackendUse of(const Program& program, const std::vector<PlacedOperation>& placed, const std::string& backend,
                       Warnings& warnings);
  static BackendUse of(const Executable& executable, const std::string& backend, Warnings& warnings) {
    return of(executable.program(), executable.placed_operations(), backend, warnings);
  }
};

}  // namespace omf
