#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "calibration/metrics/metric.h"
#include "format/tensor.h"

namespace omf {

/// How far a tensor is from its reference.
struct Difference {
  /// Equal tensors score 1. Otherwise one that is zero or not finite, or has another shape, scores 0. An infinity
  /// that both have is left out.
  double cosine = 1;
  double signal = 0, noise = 0;  ///< Sums of squares of the reference and of the error.
  double largest = 0;
};

Difference difference(const Tensor& actual, const Tensor& reference);
/// Of equally many values.
Difference difference(std::span<const float> actual, std::span<const float> reference);

/// Models mask a score by setting it to -10,000, -1e9 or the lowest float. Where both lists have such a value, this
/// sets it to 0, since any error would look small beside it.
void clear_masked(std::span<float> actual, std::span<float> reference);

/// Signal to quantization noise in decibels, kept within +-200 so that it is always a number.
double decibels(double signal, double noise);

/// Whether the type holds real numbers, in any precision.
inline bool holds_floats(const TensorType& type) { return type.is_real() || type.dtype == DType::kFloat16; }
/// Whether the type is that of class scores: [batch, classes], with any axes of length 1 around the classes.
bool holds_class_scores(const TensorType& type);
/// The indices of the `count` highest scores, best first. The first of equal scores wins, and NaN is lowest.
std::vector<int64_t> top_classes(std::span<const float> scores, int64_t count);

/// Shares of the labelled samples whose class is the first, or among the first five.
struct Hits {
  double top1 = 0, top5 = 0;
};

/// The accuracy of one output over many samples.
class OutputAccuracy final : public Metric {
 public:
  OutputAccuracy() = default;
  /// With `is_labelled`, the output holds the class scores that the samples' labels, if any, are about.
  explicit OutputAccuracy(size_t output, bool is_labelled = false) : output_(output), is_labelled_(is_labelled) {}

  Workers::Merge observe(const Outcome& outcome) override;

  struct Sample {
    std::string name;
    double cosine;
  };

  double cosine_mean() const { return cosine_sum_ / static_cast<double>(samples_); }
  double cosine_min() const { return worst_.front().cosine; }
  double sqnr_db() const { return decibels(total_.signal, total_.noise); }
  double largest_error() const { return total_.largest; }
  /// The few lowest cosines, lowest first.
  const std::vector<Sample>& worst() const { return worst_; }
  /// For class scores: how often the best class is the reference's.
  std::optional<double> top1_agreement() const;
  /// With labels: those of the reference, and those of the candidate.
  std::optional<std::pair<Hits, Hits>> hits() const;

 private:
  /// What one sample contributes.
  struct Observation {
    Difference difference;
    int64_t rows = 0, rows_agreeing = 0;
    std::optional<std::pair<Hits, Hits>> hits;
  };

  static Observation compare(const Tensor& actual, const Tensor& reference, std::optional<int64_t> label);
  void add(const std::string& sample, const Observation& observation);

  size_t output_ = 0;
  bool is_labelled_ = false;
  int64_t samples_ = 0, rows_ = 0, rows_agreeing_ = 0, labelled_ = 0;
  double cosine_sum_ = 0;
  Difference total_;
  std::pair<Hits, Hits> hits_;
  std::vector<Sample> worst_;
};

}  // namespace omf
