#include "helpers/tensors.h"

#include <algorithm>
#include <cmath>

#include "format/error.h"

namespace omf::test {

Tensor Random::floats(const Shape& shape, float low, float high) {
  std::vector<float> values(product(shape));
  for (float& value : values) value = real(low, high);
  return Tensor::of_floats(shape, values);
}

Tensor Random::bytes(const Shape& shape, const Encoding& encoding) {
  std::vector<uint8_t> values(product(shape));
  for (uint8_t& value : values) value = between(0, 255);
  return Tensor::copy_of({DType::kFloat32, shape, encoding}, values.data());
}

int64_t position(const Shape& shape, const Shape& index) {
  int64_t at = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    at = at * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return at;
}

std::vector<Shape> indices(const Shape& shape) {
  std::vector<Shape> all;
  for (int64_t at = 0, count = product(shape); at < count; ++at) {
    Shape& index = all.emplace_back(shape.size());
    int64_t rest = at;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) index[axis] = rest % shape[axis];
  }
  return all;
}

std::string mismatch(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type().decoded() != expected.type().decoded()) {
    return cat(to_string(actual.type()), " is not ", to_string(expected.type()));
  }
  const bool is_float = actual.type().is_real() || actual.type().dtype == DType::kFloat16;
  if (!is_float) {
    const Shape found = actual.to_ints();
    const Shape wanted = expected.to_ints();
    const auto [is, should_be] = std::mismatch(found.begin(), found.end(), wanted.begin());
    return is == found.end() ? "" : cat("element ", is - found.begin(), " is ", *is, ", not ", *should_be);
  }

  const Encoding& encoding = actual.type().encoding;
  const double step = actual.type().is_quantized() ? encoding.scale() : 0;
  const std::vector<float> found = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  for (size_t at = 0; at < found.size(); ++at) {
    double target = wanted[at];
    if (step > 0) target = std::clamp(target, -encoding.zero_point * step, (255 - encoding.zero_point) * step);
    const bool same = found[at] == target || (std::isnan(found[at]) && std::isnan(target));
    const bool near = std::isfinite(target) &&
                      std::fabs(found[at] - target) <= step / 2 + tolerance * std::max(1.0, std::fabs(target));
    if (!same && !near) return cat("element ", at, " is ", found[at], ", not ", target);
  }
  return "";
}

}  // namespace omf::test
