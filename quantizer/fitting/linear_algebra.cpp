#include "quantizer/fitting/linear_algebra.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cstring>

#include "optimizer/builder.h"
#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf {

RowMatrix matrix_of(const Tensor& tensor, int64_t cols) {
  RowMatrix matrix(tensor.elements() / cols, cols);
  std::copy_n(tensor.decoded().data<float>(), matrix.size(), matrix.data());
  return matrix;
}

Tensor tensor_of(const RowMatrix& matrix, Shape shape) {
  ensure(product(shape) == matrix.size(), "a matrix does not fit its shape");
  return Tensor::copy_of({.dtype = DType::kFloat32, .shape = std::move(shape)}, matrix.data());
}

RowMatrix transpose_of(const RowMatrix& matrix) {
  // A band of rows at a time, so that each line of the cache that is written is filled at once.
  constexpr int64_t kBandRows = 16;
  const int64_t rows = matrix.rows();
  const int64_t cols = matrix.cols();
  RowMatrix result(cols, rows);
  const float* in = matrix.data();
  float* out = result.data();
  for (int64_t first = 0; first < rows; first += kBandRows) {
    const int64_t end = std::min(rows, first + kBandRows);
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = first; row < end; ++row) out[col * rows + row] = in[row * cols + col];
    }
  }
  return result;
}

RowMatrix columns_of(const RowMatrix& matrix, const std::vector<int64_t>& cols) {
  RowMatrix result(matrix.rows(), std::ssize(cols));
  float* out = result.data();
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    const float* values = matrix.data() + row * matrix.cols();
    for (const int64_t col : cols) *out++ = values[col];
  }
  return result;
}

RowMatrix rows_of(const RowMatrix& matrix, const std::vector<int64_t>& rows) {
  RowMatrix result(std::ssize(rows), matrix.cols());
  float* out = result.data();
  for (const int64_t row : rows) out = std::copy_n(matrix.data() + row * matrix.cols(), matrix.cols(), out);
  return result;
}

RowMatrix multiply(const RowMatrix& a, const RowMatrix& b, const Workers& workers) {
  // With fewer multiply-accumulates, starting the threads takes longer than the product.
  constexpr int64_t kWorthThreads = 1 << 24;
  if (a.size() == 0 || b.size() == 0) return RowMatrix::Zero(a.rows(), b.cols());

  Graph graph;
  Builder builder(graph);
  const ValueId left = builder.input("a", {.dtype = DType::kFloat32, .shape = {a.rows(), a.cols()}});
  const ValueId right = builder.input("b", {.dtype = DType::kFloat32, .shape = {b.rows(), b.cols()}});
  graph.outputs.push_back({.name = "product", .tensor = builder.add(MatMul{}, {left, right})});
  const Executable executable(lower(graph).program);
  Session session(executable, a.size() * b.cols() < kWorthThreads ? 1 : workers.threads);
  std::memcpy(session.input(0), a.data(), a.size() * sizeof(float));
  std::memcpy(session.input(1), b.data(), b.size() * sizeof(float));
  session.run();
  RowMatrix result(a.rows(), b.cols());
  std::memcpy(result.data(), session.data(session.program().outputs.front().tensor), result.size() * sizeof(float));
  return result;
}

RowMatrix inverse_factor(const RowMatrix& matrix, const Workers& workers) {
  constexpr int64_t kMostRowsInOnePiece = 48;
  const int64_t size = matrix.rows();
  if (size <= kMostRowsInOnePiece) {
    const Eigen::LLT<RowMatrix> cholesky(matrix);
    ensure(cholesky.info() == Eigen::Success, "a damped covariance is not positive definite");
    RowMatrix factor = RowMatrix::Identity(size, size);
    cholesky.matrixL().solveInPlace(factor);
    return factor;
  }

  // With the Cholesky factor as [A 0; B C], its inverse is [inv(A) 0; -inv(C) B inv(A) inv(C)].
  const int64_t top = size / 2;
  const int64_t bottom = size - top;
  const RowMatrix inverse_a = inverse_factor(matrix.block(0, 0, top, top), workers);
  const RowMatrix b = multiply(matrix.block(top, 0, bottom, top), transpose_of(inverse_a), workers);
  const RowMatrix schur_complement = matrix.block(top, top, bottom, bottom) - multiply(b, transpose_of(b), workers);
  const RowMatrix inverse_c = inverse_factor(schur_complement, workers);
  RowMatrix factor = RowMatrix::Zero(size, size);
  factor.block(0, 0, top, top) = inverse_a;
  factor.block(top, 0, bottom, top) = -multiply(inverse_c, multiply(b, inverse_a, workers), workers);
  factor.block(top, top, bottom, bottom) = inverse_c;
  return factor;
}

RowMatrix divide(const RowMatrix& product, const RowMatrix& matrix, const Workers& workers) {
  const RowMatrix factor = inverse_factor(matrix, workers);
  return multiply(multiply(product, transpose_of(factor), workers), factor, workers);
}

}  // namespace omf
