#include <algorithm>

#include "helpers/catch.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

Tensor sample(const Shape& shape, bool quantized) {
  Random random(product(shape));
  return quantized ? random.bytes(shape, Encoding::uint8(0.01F, 77)) : random.floats(shape);
}

Tensor ints(const Shape& shape, const Shape& values) { return Tensor::of_ints(shape, values); }

TEST_CASE("Transposes in every order", "[kernels]") {
  const Tensor x = sample(GENERATE(Shape{2, 3, 9, 11}, Shape{1, 37, 5, 7}), GENERATE(false, true));
  Shape order{0, 1, 2, 3};
  do {
    const auto element = [&, in = Lookup(x)](const Shape& at) {
      Shape from(4);
      for (size_t axis = 0; axis < 4; ++axis) from[order[axis]] = at[axis];
      return in(from);
    };
    CHECK_CLOSE(run_op(Transpose{order}, {x}), tabulate(permuted(x.shape(), order), element));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("Slices, broadcasts, pads and reshapes", "[kernels]") {
  const Tensor x = sample({4, 1, 50}, GENERATE(false, true));
  const Lookup in(x);
  CHECK_CLOSE(run_op(Slice{{3, 0, 5}, {-2, 1, 3}, {2, 1, 15}}, {x}), tabulate({2, 1, 15}, [&](const Shape& at) {
                return in({3 - 2 * at[0], 0, 5 + 3 * at[2]});
              }));
  CHECK_CLOSE(run_op(Slice{{0, 0, 7}, {1, 1, 1}, {4, 1, 24}}, {x}), tabulate({4, 1, 24}, [&](const Shape& at) {
                return in({at[0], 0, 7 + at[2]});
              }));
  CHECK_CLOSE(run_op(Broadcast{{{2, 4, 3, 50}}}, {x}), tabulate({2, 4, 3, 50}, in));
  CHECK_CLOSE(run_op(Reshape{{{200}}}, {x}), x.reshaped({200}));
  const auto padded = [&](const Shape& at) {
    return at[0] >= 1 && at[1] == 0 && at[2] >= 2 && at[2] < 52 ? in({at[0] - 1, 0, at[2] - 2}) : 0.25;
  };
  CHECK_CLOSE(run_op(Pad{{1, 0, 2}, {0, 1, 3}}, {x, Tensor::of_floats({}, {0.25F})}, x.type().encoding),
              tabulate({5, 2, 55}, padded));
}

TEST_CASE("Concat joins tensors of unlike encodings", "[kernels]") {
  const int64_t axis = GENERATE(0, 1, 2);
  const Encoding encoding = GENERATE(Encoding{}, Encoding::uint8(0.01F, 77), Encoding::uint8(0.02F, 3));
  Shape shape{3, 20, 21};
  const Tensor a = sample(shape, true);
  const Tensor b = sample(shape, false);
  const auto element = [&, first = Lookup(a), second = Lookup(b), length = shape[axis]](Shape at) {
    const bool later = at[axis] >= length;
    at[axis] %= length;
    return later ? second(at) : first(at);
  };
  shape[axis] *= 2;
  CHECK_CLOSE(run_op(Concat{{axis}}, {a, b}, encoding), tabulate(shape, element));
}

TEST_CASE("Gather picks along any axis, also from the end", "[kernels]") {
  const int64_t axis = GENERATE(0, 1, 2);
  const Tensor x = sample({5, 6, GENERATE(7, 48, 150)}, GENERATE(false, true));
  const int64_t length = x.shape()[axis];
  Random random(3);
  Shape picks(GENERATE(3, 70));
  for (int64_t& pick : picks) pick = random.between(-length, length - 1);
  Shape shape = x.shape();
  shape[axis] = static_cast<int64_t>(picks.size());
  const auto element = [&, in = Lookup(x)](Shape at) {
    at[axis] = (picks[at[axis]] + length) % length;
    return in(at);
  };
  CHECK_CLOSE(run_op(Gather{{axis}}, {x, ints({shape[axis]}, picks)}), tabulate(shape, element));
}

TEST_CASE("Gathering and scattering by element and by slice", "[kernels]") {
  const Tensor data = ints({2, 3}, {10, 11, 12, 20, 21, 22});
  CHECK(run_op(GatherElements{{1}}, {data, ints({2, 2}, {2, 0, -1, 1})}).to_ints() == Shape{12, 10, 22, 21});
  CHECK(run_op(GatherND{}, {data, ints({2, 1}, {1, 0})}).to_ints() == Shape{20, 21, 22, 10, 11, 12});
  CHECK(run_op(GatherND{1}, {data, ints({2, 1}, {2, 0})}).to_ints() == Shape{12, 20});
  CHECK(run_op(ScatterElements{1, ScatterMode::kAdd}, {data, ints({1, 2}, {1, 1}), ints({1, 2}, {3, 4})}).to_ints() ==
        Shape{10, 18, 12, 20, 21, 22});
  CHECK(run_op(ScatterND{}, {data, ints({1, 2}, {1, 2}), ints({1}, {0})}).to_ints() == Shape{10, 11, 12, 20, 21, 0});
}

TEST_CASE("An index out of range fails the run", "[kernels]") {
  const Tensor data = ints({3}, {1, 2, 3});
  const int64_t index = GENERATE(3, -4);
  CHECK_REFUSED(run_op(Gather{}, {data, ints({1}, {index})}), "out of range");
  CHECK_REFUSED(run_op(GatherElements{}, {data, ints({1}, {index})}), "out of range");
  CHECK_REFUSED(run_op(ScatterND{}, {data, ints({1, 1}, {index}), ints({1}, {0})}), "out of range");
}

}  // namespace
}  // namespace omf::test
