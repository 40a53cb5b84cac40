#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/frontend/dimensions.h"
#include "converter/stages/remote_device.h"
#include "format/keys.h"

namespace omf {

struct BenchOptions {
  std::string container;
  int threads = 1, runs = 50;
  bool profile = false;
  std::string trace;     ///< Where to write a timeline in Chrome's trace format, which Perfetto opens.
  NamedLengths lengths;  ///< For a container with ranges. The others are at their top.
  std::string backend;   ///< See load_options_for().
  std::string precision;
  DeviceOptions device;
  OpenKeys keys;
};

struct Benchmark {
  struct Operation {
    std::string name, op;
    int64_t multiply_accumulates = 0;
    Timing time;
  };

  struct Sound {
    double step_ms = 0;     ///< Of the new sound that one run takes.
    double prepare_ms = 0;  ///< The median time to feed that, and to compute the features.
    /// The time to prepare and run, over that of the sound. Below 1, the model keeps up with a microphone.
    double real_time_factor = 0;
  };

  std::string cpu, simd;
  int threads = 0, runs = 0;
  BackendUse backend;
  bool fp16_imitated = false;  ///< The container asks for FP16 arithmetic, which this CPU lacks.
  NamedLengths lengths;        ///< Of every dimension that has a range.
  double load_ms = 0, first_run_ms = 0;
  Timing latency;
  std::optional<Timing> round_trip;  ///< For a remote device: with the request and its answer.
  std::optional<Sound> sound;
  int64_t peak_memory_bytes = 0, arena_bytes = 0;
  std::vector<Operation> operations;  ///< If profiled, in runs of their own.
};

/// Per run, the time in milliseconds at which it starts, and then that at which each operation ends.
using Timeline = std::vector<std::vector<double>>;

/// Times the first program of a container on this host or a remote device, with seeded noise as input.
Benchmark benchmark(const BenchOptions& options, const Host& host = {});

}  // namespace omf
