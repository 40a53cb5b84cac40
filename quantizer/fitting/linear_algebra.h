#pragma once

#include <Eigen/Core>

#include "format/tensor.h"
#include "support/workers.h"

/// Large products, on the runtime's kernels: those choose their instruction set at run time, which Eigen cannot, and no
/// result depends on the number of threads.
namespace omf {

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using RowVector = Eigen::RowVectorXf;

/// The values of a float tensor, cut into rows of `cols`.
RowMatrix matrix_of(const Tensor& tensor, int64_t cols);
Tensor tensor_of(const RowMatrix& matrix, Shape shape);

RowMatrix transpose_of(const RowMatrix& matrix);
RowMatrix columns_of(const RowMatrix& matrix, const std::vector<int64_t>& cols);
RowMatrix rows_of(const RowMatrix& matrix, const std::vector<int64_t>& rows);

RowMatrix multiply(const RowMatrix& a, const RowMatrix& b, const Workers& workers);

/// For a symmetric, positive definite matrix: the lower triangular F with F'F = inverse(matrix), which is the inverse
/// of its Cholesky factor. Only the lower triangle is read.
RowMatrix inverse_factor(const RowMatrix& matrix, const Workers& workers);

/// The X with X * matrix = product, for a symmetric, positive definite matrix.
RowMatrix divide(const RowMatrix& product, const RowMatrix& matrix, const Workers& workers);

}  // namespace omf
