#pragma once

#include <memory>

#include "converter/stages/backend_use.h"
#include "converter/stages/loaded_container.h"
#include "converter/timing.h"

/// What becomes of --device: a container's runs are done by `omforge serve` on another machine.
namespace omf {

struct DeviceOptions {
  std::string url;  ///< Empty for this machine.
  std::string certificate_file, token_file;
  bool uploads = false;

  /// Throws a usage error if the others are given without a URL.
  bool is_wanted() const;
};

/// What a device says of itself, and how long its runs have taken.
struct DeviceReport {
  std::string url, cpu, simd;
  int threads = 0;
  double load_ms = 0, first_run_ms = 0;
  int64_t peak_memory_bytes = 0;
  Timing latency, round_trip;
};

class RemoteDevice {
 public:
  /// `whole` is the container's model with all its precisions. Throws unless the device serves that very file and, if
  /// `backend` is not empty, on that backend.
  RemoteDevice(const DeviceOptions& options, const std::string& container, const Model& whole,
               const std::string& precision, const std::string& backend);

  /// As LoadedContainer::predictor(). Threads take turns, so that the device's times are those of single runs.
  Predictor predictor(const LoadedContainer& container, size_t shape, int threads) const;
  /// Forgets the times so far, but for that of the first run.
  void end_warm_up() const;

  /// Both ask the device anew, since a failed run moves work to its CPU.
  BackendUse backend_use(const Program& program, size_t shape, Warnings& warnings) const;
  DeviceReport report() const;

 private:
  class Link;
  std::shared_ptr<Link> link_;
  size_t first_program_;  ///< Of the chosen precision, among all that the device lists.
  bool asks_for_backend_;
};

}  // namespace omf
