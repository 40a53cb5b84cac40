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
std::string describe_samples(const AccuracyReport& accuracy);
/// "3.51 MB of weights, 1.20 MB of arena"
std::string describe_memory(const ModelFacts& facts);
/// "300.8 M multiply-accumulates, 97.0% in INT8"
std::string describe_compute(const ShapeFacts& shape);
/// One line, which says that it is no measurement.
std::string describe_estimate(const Estimate& estimate);
/// The flags that ask for this preprocessing.
std::string preprocessing_flags(const Preprocessing& steps);

/// The `count` outputs with the lowest mean cosine, lowest first.
std::vector<OutputReport> worst_outputs(const AccuracyReport& accuracy, size_t count);

}  // namespace omf
