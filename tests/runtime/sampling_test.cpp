// Resize, GridSample, NonMaxSuppression and Recurrent.

#include <algorithm>
#include <cmath>

#include "helpers/catch.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"
#include "runtime-lite/simd/routines.h"

namespace omf::test {
namespace {

TEST_CASE("Linear resizing interpolates between half-pixel centres", "[kernels]") {
  const int64_t size = GENERATE(3, 10, 13);
  Random random(6);
  const Tensor x =
      GENERATE(false, true) ? random.bytes({2, 5, 21}, Encoding::uint8(0.01F, 9)) : random.floats({2, 5, 21});
  const auto element = [&, in = Lookup(x)](const Shape& at) {
    const double centre =
        std::clamp((static_cast<double>(at[1]) + 0.5) * 5 / static_cast<double>(size) - 0.5, 0.0, 4.0);
    const int64_t below = std::min<int64_t>(3, static_cast<int64_t>(centre));
    const double beyond = centre - static_cast<double>(below);
    return in({at[0], below, at[2]}) * (1 - beyond) + in({at[0], below + 1, at[2]}) * beyond;
  };
  CHECK_CLOSE(run_op(Resize{1, size, static_cast<float>(size) / 5}, {x}, x.type().encoding),
              tabulate({2, size, 21}, element));
}

TEST_CASE("Grid sampling follows its border rule", "[kernels]") {
  const Tensor image = Tensor::of_floats({1, 2, 2, 1}, {10, 20, 30, 40});
  const Tensor grid = Tensor::of_floats({1, 1, 3, 2}, {0, 0, 1, -1, 2, 1});
  const auto sampled = [&](GridSample::Border border) {
    return run_op(GridSample{Interpolation::kLinear, border, true}, {image, grid}).to_floats();
  };
  CHECK(sampled(GridSample::Border::kZeros) == std::vector<float>{25, 20, 20});
  CHECK(sampled(GridSample::Border::kEdge) == std::vector<float>{25, 20, 40});
  CHECK(sampled(GridSample::Border::kReflect) == std::vector<float>{25, 20, 35});
}

TEST_CASE("Suppression keeps the best of overlapping boxes, and counts them", "[kernels]") {
  const Tensor boxes = Tensor::of_floats({1, 4, 4}, {0, 0, 1, 1, 0, 0.1F, 1, 1.1F, 5, 5, 6, 6, 9, 9, 10, 10});
  const std::vector<Tensor> kept =
      run_everywhere(NonMaxSuppression{3, 0.5F, 0.2F}, {boxes, Tensor::of_floats({1, 1, 4}, {0.8F, 0.9F, 0.7F, 0.1F})});
  CHECK(kept[0].to_ints() == Shape{0, 0, 1, 0, 0, 2, 0, 0, 0});
  CHECK(kept[1].to_ints() == Shape{2});
}

/// One sequence, by the equations of ONNX's LSTM and GRU.
class NaiveCell {
 public:
  static constexpr int64_t kHidden = 19;

  NaiveCell(Recurrent::Cell cell, const std::vector<Tensor>& operands)
      : kind_(cell), x_(operands[0]), weights_(operands[1]), bias_(operands[2]) {}

  const std::vector<double>& step(int64_t time) {
    const auto input = [&](int64_t gate, int64_t unit) { return x_({time, 0, gate * kHidden + unit}); };
    const auto sum = [&](int64_t gate, int64_t unit) { return input(gate, unit) + recurrent(gate, unit, hidden_); };
    const auto opening = [&](int64_t gate, int64_t unit) { return 1 / (1 + std::exp(-sum(gate, unit))); };
    std::vector<double> reset = hidden_;
    for (int64_t unit = 0; unit < kHidden; ++unit) reset[unit] *= opening(1, unit);
    std::vector<double> next(kHidden);
    for (int64_t unit = 0; unit < kHidden; ++unit) {
      if (kind_ == Recurrent::Cell::kLstm) {
        cell_[unit] = opening(2, unit) * cell_[unit] + opening(0, unit) * std::tanh(sum(3, unit));
        next[unit] = opening(1, unit) * std::tanh(cell_[unit]);
      } else {
        const double past =
            kind_ == Recurrent::Cell::kGru ? recurrent(2, unit, reset) : opening(1, unit) * recurrent(2, unit, hidden_);
        next[unit] = (1 - opening(0, unit)) * std::tanh(input(2, unit) + past) + opening(0, unit) * hidden_[unit];
      }
    }
    return hidden_ = next;
  }

 private:
  double recurrent(int64_t gate, int64_t unit, const std::vector<double>& state) const {
    double sum = bias_({gate * kHidden + unit});
    for (int64_t other = 0; other < kHidden; ++other) sum += weights_({gate * kHidden + unit, other}) * state[other];
    return sum;
  }

  Recurrent::Cell kind_;
  Lookup x_, weights_, bias_;
  std::vector<double> hidden_ = std::vector<double>(kHidden), cell_ = hidden_;
};

TEST_CASE("LSTM and GRU follow their equations in both directions", "[kernels]") {
  constexpr int64_t kSteps = 4;
  const Recurrent op{GENERATE(Recurrent::Cell::kLstm, Recurrent::Cell::kGru, Recurrent::Cell::kGruResetAfter),
                     GENERATE(false, true)};
  const int64_t width = op.gates() * NaiveCell::kHidden;
  Random random(7);
  const std::vector<Tensor> operands{random.floats({kSteps, 1, width}), random.floats({width, NaiveCell::kHidden}),
                                     random.floats({width})};
  NaiveCell cell(op.cell, operands);
  std::vector<std::vector<double>> states(kSteps);
  for (int64_t step = 0; step < kSteps; ++step) {
    const int64_t time = op.reverse ? kSteps - 1 - step : step;
    states[time] = cell.step(time);
  }
  CHECK_CLOSE(run_op(op, operands),
              tabulate({kSteps, 1, NaiveCell::kHidden}, [&](const Shape& at) { return states[at[0]][at[2]]; }));
}

TEST_CASE("The filters that resize pictures match a plain loop on every path", "[kernels]") {
  const int64_t pixel_bytes = GENERATE(1, 3, 4);
  const int64_t taps = GENERATE(1, 4, 7, 9);
  constexpr int64_t kRowBytes = 75;
  Random random(4);
  const Tensor image = random.bytes({taps * kRowBytes}, Encoding::uint8(1, 0));
  std::vector<int32_t> weights(round_up(taps, simd::kFilterStep));
  std::generate_n(weights.begin(), taps, [&] { return random.between(0, (1 << simd::kFilterBits) / taps); });
  const simd::Filter filter{2, taps, weights.data()};
  const auto filtered = [&](int64_t first, int64_t stride) {
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap)
      sum += image.data<uint8_t>()[first + tap * stride] * static_cast<double>(weights[tap]);
    return static_cast<uint8_t>(std::lround(sum / (1 << simd::kFilterBits)));
  };
  for (const simd::Routines* path : simd::available()) {
    INFO(path->name);
    std::vector<uint8_t> out(kRowBytes);
    path->filter_across(image.data<uint8_t>(), pixel_bytes, &filter, 1, out.data());
    for (int64_t c = 0; c < pixel_bytes; ++c) CHECK(out[c] == filtered(filter.first * pixel_bytes + c, pixel_bytes));
    path->filter_down(image.data<uint8_t>(), kRowBytes, filter, out.data());
    for (int64_t at = 0; at < kRowBytes; ++at) CHECK(out[at] == filtered(at, kRowBytes));
  }
}

}  // namespace
}  // namespace omf::test
