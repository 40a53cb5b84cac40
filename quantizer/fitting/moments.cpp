#include "quantizer/fitting/moments.h"

#include <algorithm>
#include <cmath>

namespace omf {

Moments::Moments(int64_t inputs, const Workers& workers)
    : workers_(&workers), sums_(RowVector::Zero(inputs)), products_(RowMatrix::Zero(inputs, inputs)) {}

void Moments::add(const RowMatrix& rows) {
  constexpr int64_t kRowsPerProduct = 768;
  waiting_.insert(waiting_.end(), rows.data(), rows.data() + rows.size());
  if (std::ssize(waiting_) >= kRowsPerProduct * sums_.size()) finish();
}

void Moments::finish() {
  // The matrix is symmetric, so it is computed in bands that end at the diagonal.
  constexpr int64_t kBandRows = 384;
  if (waiting_.empty()) return;
  const int64_t inputs = sums_.size();
  const Eigen::Map<const RowMatrix> rows(waiting_.data(), std::ssize(waiting_) / inputs, inputs);
  for (int64_t first = 0; first < inputs; first += kBandRows) {
    const int64_t count = std::min(kBandRows, inputs - first);
    products_.block(first, 0, count, first + count) +=
        multiply(transpose_of(rows.middleCols(first, count)), rows.leftCols(first + count), *workers_);
  }
  for (int64_t row = 0; row < rows.rows(); ++row) sums_ += rows.row(row);
  count_ += rows.rows();
  waiting_ = std::vector<float>();
}

RowMatrix Moments::damped_covariance(bool centred, float shrinkage) const {
  // However many rows there are; as in GPTQ.
  constexpr float kLeastDamping = 0.01F;
  // An input that was silent on these rows is taken to vary by this share of the mean variance.
  constexpr float kSilentVariance = 0.02F;
  // Centring cancels digits. This share of the mean square is safely more than is lost.
  constexpr float kRoundingError = 1e-4F;

  const int64_t inputs = sums_.size();
  const auto count = static_cast<float>(count_);
  RowMatrix covariance = products_ / count;
  const RowVector mean_squares = covariance.diagonal();
  const RowVector centre = centred ? mean() : RowVector::Zero(inputs);
  for (int64_t row = 0; row < inputs; ++row) covariance.row(row) -= centre[row] * centre;
  covariance.triangularView<Eigen::StrictlyUpper>() = transpose_of(covariance);
  if (!std::isnormal(kRoundingError * mean_squares.mean())) return RowMatrix::Identity(inputs, inputs);

  const float damping = kLeastDamping + shrinkage * static_cast<float>(inputs) / count;
  const float floor = kSilentVariance * std::max(covariance.diagonal().mean(), kRoundingError * mean_squares.mean());
  for (int64_t input = 0; input < inputs; ++input) {
    float& variance = covariance(input, input);
    variance += damping * (std::max(variance, 0.0F) + floor) + kRoundingError * mean_squares[input];
  }
  return covariance;
}

}  // namespace omf
