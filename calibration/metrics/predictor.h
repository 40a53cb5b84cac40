#pragma once

#include <functional>
#include <string>
#include <vector>

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"
#include "runtime-lite/session.h"

namespace omf {

/// A loaded sample.
struct Sample {
  const SampleSet& set;
  size_t index;
  const std::vector<Tensor>& inputs;
  /// Whether it is the next step after the sample that this thread gave the predictor last. A model with state then
  /// goes on from its own.
  bool continues = false;
};

/// Anything that gives a model's outputs for a sample. Worker threads call it at once, each with its own number.
using Predictor = std::function<std::vector<Tensor>(const Sample& sample, int thread)>;

/// Writes a sample into a session, and resets its state unless the sample continues a sequence.
void set_sample(Session& session, const Sample& sample);

/// Runs a graph, which is prepared only when it is first needed. With `partitions`, it computes as the target would.
Predictor graph_predictor(Graph graph, int threads, std::vector<Partition> partitions = {});

/// Runs a loaded program on the backend that it was loaded for. Quantized ports take and give the floats that they
/// stand for. The executable must outlive the predictor.
Predictor executable_predictor(const Executable& executable, int threads);

/// Reads the outputs of `program` as another tool saved them in `folder`: for each sample <stem>.npz, keyed by output
/// name, or for a model with one output <stem>.npy. A sequence has one file, with its steps stacked. The program must
/// outlive the predictor.
Predictor saved_predictor(const std::string& folder, const Program& program);

}  // namespace omf
