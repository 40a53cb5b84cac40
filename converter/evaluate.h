#pragma once

#include "converter/report/report.h"
#include "runtime-lite/executable.h"

namespace omf {

/// The right outputs for a sample, given its index and its inputs. Called from worker threads.
using Reference = std::function<std::vector<Tensor>(size_t sample, const std::vector<Tensor>& inputs, int thread)>;

/// Runs the FP32 graph, except for the samples whose outputs are `known`.
Reference graph_reference(const Graph& graph, int threads, std::vector<std::vector<Tensor>> known = {});

/// Runs one of a container's programs on the samples, and adds to the report how far it is from the reference.
/// `labels` is empty, or has one per sample.
void evaluate(const Executable& executable, const SampleSet& samples, const Reference& reference,
              const std::vector<int64_t>& labels, const Workers& workers, Report& report);

/// The inputs of each program.
std::vector<Signature> input_signatures(const Model& model);

}  // namespace omf
