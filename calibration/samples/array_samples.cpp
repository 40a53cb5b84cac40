#include "calibration/samples/array_samples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "calibration/samples/input_grid.h"
#include "format/error.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

Shape without_first_axis(const Shape& shape) { return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end()); }

/// Whether an array seems to hold NHWC pictures for an NCHW input, or the reverse.
bool has_other_layout(const Shape& stored, const Shape& wanted) {
  if (wanted.size() != 4 || stored.size() < 3) return false;
  const Shape stored_picture(stored.end() - 3, stored.end());
  const Shape wanted_picture = without_first_axis(wanted);
  return stored_picture != wanted_picture && std::ranges::is_permutation(stored_picture, wanted_picture);
}

int64_t samples_in_array(const Shape& stored, const Shape& wanted, const std::string& input) {
  const bool lacks_batch_axis = !wanted.empty() && wanted[0] == 1 && stored == without_first_axis(wanted);
  if (stored == wanted || lacks_batch_axis) return 1;
  if (!stored.empty() && stored[0] > 0 && product(wanted) > 0) {
    const bool is_stacked = without_first_axis(stored) == wanted;
    if (is_stacked) return stored[0];
    const bool is_concatenated =
        !wanted.empty() && without_first_axis(stored) == without_first_axis(wanted) && stored[0] % wanted[0] == 0;
    if (is_concatenated) return stored[0] / wanted[0];
  }
  fail("it has shape ", to_string(stored), ", but input '", input, "' needs ", to_string(wanted),
       has_other_layout(stored, wanted) ? "; the axes seem to be in another order, so transpose the array" : "");
}

void reject_nan(const Tensor& tensor, const std::string& input) {
  if (!tensor.type().is_real() && tensor.type().dtype != DType::kFloat16) return;
  const Tensor values = tensor.type().is_real() ? tensor : Tensor::of_floats(tensor.shape(), tensor.to_floats());
  int found = 0;  // Without an early exit the loop is vectorized.
  for (const float value : std::span(values.data<float>(), values.elements())) found |= std::isnan(value) ? 1 : 0;
  require(found == 0, "'", input, "' holds NaN; fix or remove this sample");
}

}  // namespace

std::vector<StoredArray> arrays_by_input(const std::map<std::string, StoredArray>& named, const Signature& signature) {
  if (named.size() == 1 && signature.names.size() == 1) return {named.begin()->second};
  std::vector<std::string> present;
  present.reserve(named.size());
  for (const auto& [name, array] : named) present.push_back(name);
  std::vector<StoredArray> arrays;
  for (const std::string& name : signature.names) {
    if (!named.contains(name)) fail("it has no array named '", name, "', only: ", join(present));
    arrays.push_back(named.at(name));
  }
  return arrays;
}

int64_t count_samples(const std::vector<StoredArray>& arrays, const Signature& signature) {
  std::set<int64_t> counts;
  for (size_t input = 0; input < arrays.size(); ++input)
    counts.insert(samples_in_array(arrays[input].shape, signature.types[input].shape, signature.names[input]));
  if (signature.has_state && counts.size() > 1) counts.erase(1);  // Such an input is the same at every step.
  require(counts.size() <= 1, "its arrays hold different numbers of samples");
  const int64_t count = counts.empty() ? 1 : *counts.begin();
  require(count <= limits::kSamplesPerFile, "it holds more than the limit of ", limits::kSamplesPerFile, " samples");
  return count;
}

std::vector<Tensor> extract_sample(const std::vector<StoredArray>& arrays, const Signature& signature, int64_t position,
                                   int64_t count) {
  std::vector<Tensor> tensors;
  for (size_t input = 0; input < arrays.size(); ++input) {
    const TensorType& type = signature.types[input];
    const int64_t stored = product(arrays[input].shape);
    const bool serves_all_steps = stored == type.elements();
    require(serves_all_steps || stored == count * type.elements(), "the file changed while it was in use");
    tensors.push_back(arrays[input].extract(serves_all_steps ? 0 : position * type.elements(), type));
    reject_nan(tensors.back(), signature.names[input]);
    if (!holds_levels(arrays[input], signature, input)) continue;
    const Levels& levels = signature.source_levels.at(signature.names[input]);
    const Tensor values = decode_from_port(tensors.back(), {.scale = levels.scale, .zero_point = levels.zero_point});
    tensors.back() = encode_for_port(values, {}, type.dtype);
  }
  return tensors;
}

bool holds_levels(const StoredArray& array, const Signature& signature, size_t input) {
  const auto found = signature.source_levels.find(signature.names[input]);
  if (found == signature.source_levels.end()) return false;
  return array.element_bytes == 1 && array.kind == (found->second.dtype == DType::kInt8 ? 'i' : 'u');
}

bool holds_raw_pixels(const std::vector<StoredArray>& arrays, const Signature& signature, const Preprocessing& steps) {
  if (arrays.size() != 1 || holds_levels(arrays[0], signature, 0)) return false;
  const StoredArray& array = arrays[0];
  const TensorType& input = signature.types[0];
  const auto are_all = [](const std::vector<float>& values, float wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  const bool normalizes = !are_all(steps.mean, 0) || !are_all(steps.deviation, 1);
  const bool takes_floats = input.is_real() || input.dtype == DType::kFloat16;
  return array.kind == 'u' && array.element_bytes == 1 && takes_floats && normalizes;
}

Tensor normalize_pixels(const Tensor& pixels, const Preprocessing& steps) {
  check_image_input(steps, pixels.type());
  const InputGrid grid(steps, pixels.type());
  std::vector<float> values = pixels.to_floats();
  for (int64_t index = 0; index < std::ssize(values); ++index)
    values[index] = grid.normalize(values[index], grid.channel_at(index));
  return encode_for_port(Tensor::of_floats(pixels.shape(), values), {}, pixels.type().dtype);
}

}  // namespace omf
