#include <algorithm>
#include <cmath>
#include <numeric>

#include "helpers/catch.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

std::vector<double> line_through(const Lookup& in, Shape at, int64_t axis, int64_t length) {
  std::vector<double> line;
  for (at[axis] = 0; at[axis] < length; ++at[axis]) line.push_back(in(at));
  return line;
}

double reduce(ReduceKind kind, const std::vector<double>& values) {
  if (kind == ReduceKind::kMax) return *std::max_element(values.begin(), values.end());
  if (kind == ReduceKind::kMin) return *std::min_element(values.begin(), values.end());
  if (kind == ReduceKind::kProd) return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies<>());
  return std::accumulate(values.begin(), values.end(), 0.0) /
         (kind == ReduceKind::kMean ? static_cast<double>(values.size()) : 1);
}

TEST_CASE("Reductions along each axis", "[kernels]") {
  const auto kind = static_cast<ReduceKind>(GENERATE(range(0, static_cast<int>(ReduceKind::kLast) + 1)));
  const int64_t axis = GENERATE(0, 1, 2);
  Random random(4);
  Shape shape{3, 19, 70};
  const Tensor x = GENERATE(false, true) ? random.bytes(shape, Encoding::uint8(0.01F, 100)) : random.floats(shape);
  const int64_t length = std::exchange(shape[axis], 1);
  const auto element = [&, in = Lookup(x)](const Shape& at) {
    return reduce(kind, line_through(in, at, axis, length));
  };
  CHECK_CLOSE(run_op(Reduce{kind, {axis, 1}}, {x}), tabulate(shape, element));
}

TEST_CASE("Softmax and normalization stay exact far from zero", "[kernels]") {
  const int64_t axis = GENERATE(1, 2);
  Random random(5);
  const Tensor x = random.floats({2, 19, 37}, 97, 103);
  const Tensor gain = random.floats({37});
  const Tensor shift = random.floats({37});
  const Lookup in(x);
  const auto log_softmax = [&](const Shape& at) {
    double total = 0;
    for (const double value : line_through(in, at, axis, x.shape()[axis])) total += std::exp(value);
    return in(at)-std::log(total);
  };
  CHECK_CLOSE(run_op(Softmax{axis, true}, {x}), tabulate(x.shape(), log_softmax));
  CHECK_CLOSE(run_op(Softmax{axis}, {x}),
              tabulate(x.shape(), [&](const Shape& at) { return std::exp(log_softmax(at)); }));
  const auto normalized = [&, g = Lookup(gain), s = Lookup(shift)](const Shape& at) {
    std::vector<double> line = line_through(in, at, axis, x.shape()[axis]);
    const double mean = reduce(ReduceKind::kMean, line);
    for (double& value : line) value = (value - mean) * (value - mean);
    return (in(at)-mean) / std::sqrt(reduce(ReduceKind::kMean, line) + 0.125) * g(at) + s(at);
  };
  CHECK_CLOSE(run_op(Normalize{{axis, 1}, 0.125F}, {x, gain, shift}), tabulate(x.shape(), normalized), 1e-4);
}

TEST_CASE("Softmax over a few classes matches its definition", "[kernels]") {
  const int64_t classes = GENERATE(1, 2, 3, 4, 5);
  Random random(6);
  const Tensor x = random.floats({301, classes}, -103, -97);
  const auto softmax = [&, in = Lookup(x)](const Shape& at) {
    double total = 0;
    for (const double value : line_through(in, at, 1, classes)) total += std::exp(value);
    return std::exp(in(at)) / total;
  };
  CHECK_CLOSE(run_op(Softmax{1}, {x}), tabulate(x.shape(), softmax));
}

TEST_CASE("Pools leave padding out of their windows", "[kernels]") {
  Random random(GENERATE(range(0U, 20U)));
  const auto window = [&] {
    return Window{random.between(2, 3), random.between(1, 2), random.between(1, 2), random.between(0, 1),
                  random.between(0, 1)};
  };
  const Pool2d pool{window(), window()};
  const Shape shape{2, 7, 9, random.pick({1, 16, 70})};
  const Tensor x = random.coin() ? random.bytes(shape, Encoding::uint8(0.01F, 200)) : random.floats(shape, -2, -1);
  const auto pooled = [&, in = Lookup(x)](ReduceKind kind) {
    return tabulate({2, pool.rows.output_extent(7), pool.cols.output_extent(9), shape[3]}, [&](const Shape& at) {
      std::vector<double> values;
      for (int64_t tap = 0; tap < pool.rows.size * pool.cols.size; ++tap) {
        const int64_t row = at[1] * pool.rows.stride + tap / pool.cols.size * pool.rows.dilation - pool.rows.pad_before;
        const int64_t col = at[2] * pool.cols.stride + tap % pool.cols.size * pool.cols.dilation - pool.cols.pad_before;
        if (row >= 0 && row < 7 && col >= 0 && col < 9) values.push_back(in({at[0], row, col, at[3]}));
      }
      return reduce(kind, values);
    });
  };
  CHECK_CLOSE(run_op(MaxPool2d{pool}, {x}), pooled(ReduceKind::kMax));
  CHECK_CLOSE(run_op(AveragePool2d{pool}, {x}, x.type().encoding), pooled(ReduceKind::kMean));
}

TEST_CASE("Running sums and top-k", "[kernels]") {
  const Tensor x = Tensor::of_floats({1, 4}, {3, 7, 1, 7});
  CHECK(run_op(CumSum{1}, {x}).to_ints() == Shape{3, 10, 11, 18});
  CHECK(run_op(CumSum{1, true, true}, {x}).to_ints() == Shape{15, 8, 7, 0});
  const std::vector<Tensor> best = run_everywhere(TopK{1, 3}, {x});
  CHECK(best[0].to_ints() == Shape{7, 7, 3});
  CHECK(best[1].to_ints() == Shape{1, 3, 0});
  CHECK(run_everywhere(TopK{1, 1, true, true}, {x})[1].to_ints() == Shape{3});
  CHECK(run_everywhere(TopK{1, 1, false}, {x})[1].to_ints() == Shape{2});
}

}  // namespace
}  // namespace omf::test
