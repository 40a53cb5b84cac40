#pragma once

#include "converter/report/report.h"

/// Wording that the forms of a report, and the other commands, have in common.
namespace omf {

/// "npu"
const char* name_of(Device device);
/// "evaluation"
const char* name_of(SampleOrigin origin);
/// "fp16", "int8"
const char* precision_name(DType precision);

/// "97.5%"
std::string percent(double share);
/// "1 sample", "2 samples"
std::string counted(size_t count, std::string_view noun);

/// "50 evaluation samples", with a caveat where they make the figures less than they seem.
/// A sentence on what computed the outputs. Empty for a container that was run here.
std::string describe_output_source(const AccuracyReport& accuracy);
std::string describe_samples(const AccuracyReport& accuracy);
/// What a task's agreement measures: "the same top class".
const char* agreement_meaning(TaskKind kind);
/// "classify (guessed)", "detect, after ssd:score=0.7,iou=0.3"
std::string describe_task(const Report& report);
/// "0.980 (0.895 to 0.996)"
std::string describe_figure(const Figure& figure);
/// "-0.020 (-0.071 to +0.031), within noise"
std::string describe_change(const Figure& change);
/// "3.51 MB of weights, 1.20 MB of arena"
std::string describe_device(const DeviceReport& device);
std::string describe_memory(const ModelFacts& facts);
/// "300.8 M multiply-accumulates, 97.0% in INT8"
std::string describe_compute(const ShapeFacts& shape);
/// One line, which says that it is no measurement.
std::string describe_estimate(const Estimate& estimate);
/// The flags that ask for this preprocessing.
std::string preprocessing_flags(const Preprocessing& steps);

/// The `count` outputs with the lowest mean cosine or fidelity, lowest first.
std::vector<OutputReport> worst_outputs(const AccuracyReport& accuracy, size_t count);

}  // namespace omf
