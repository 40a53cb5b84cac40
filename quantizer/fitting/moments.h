#pragma once

#include "quantizer/fitting/linear_algebra.h"

namespace omf {

/// The first and second moments of a stream of rows, each of which is one observation of some inputs. Its memory does
/// not grow with their number.
class Moments {
 public:
  /// Time grows with the cube of the inputs, and memory with their square: with more, a fit is not worth its cost.
  static constexpr int64_t kMostInputs = 8192;

  /// `workers` must outlive this.
  Moments(int64_t inputs, const Workers& workers);

  /// Rows are kept until there are enough for an efficient product.
  void add(const RowMatrix& rows);
  /// Must be called after the last rows, before any of the following.
  void finish();

  /// False if there were no rows, or values that are not finite.
  bool is_usable() const { return count_ > 0 && products_.allFinite(); }
  RowVector mean() const { return sums_ / static_cast<float>(count_); }

  /// The mean of (x - centre)' (x - centre), where the centre is the mean or, without `centred`, zero. Its diagonal is
  /// raised, which makes it invertible and keeps a fit from following what only these rows have. The fewer rows there
  /// are per input, the more of it is chance: with one each, the diagonal grows by `shrinkage` times itself.
  RowMatrix damped_covariance(bool centred, float shrinkage) const;

 private:
  const Workers* workers_;
  std::vector<float> waiting_;
  int64_t count_ = 0;
  RowVector sums_;
  RowMatrix products_;
};

}  // namespace omf
