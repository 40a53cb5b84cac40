#include "calibration/samples/sample_source.h"

#include <algorithm>
#include <random>

#include "format/error.h"
#include "format/lengths.h"

namespace omf {
namespace {

class SyntheticSource final : public SampleSource {
 public:
  SyntheticSource(Signature signature, size_t count) : signature_(std::move(signature)), count_(count) {}

  size_t size() const override { return count_; }
  std::string name(size_t index) const override { return count_ == 1 ? "synthetic" : cat("synthetic[", index, "]"); }
  std::string stem(size_t index) const override { return cat("synthetic_", index); }
  bool is_synthetic() const override { return true; }

  std::vector<Tensor> load(size_t index) const override {
    std::mt19937 random(index);
    std::vector<Tensor> tensors;
    const Types types = signature_.at(lengths_of_sample(index)).types;
    tensors.reserve(types.size());
    for (const TensorType& type : types) tensors.push_back(noise(type, random));
    return tensors;
  }

 private:
  /// Evenly from the top of the ranges down to their bottom.
  Lengths lengths_of_sample(size_t index) const {
    const auto last = static_cast<int64_t>(std::max<size_t>(count_, 2) - 1);
    Lengths lengths;
    for (const Dimension& range : signature_.ranges.dimensions)
      lengths.push_back(range.high - (range.count() - 1) * static_cast<int64_t>(index) / last * range.step);
    return lengths;
  }

  /// The standard distributions differ between libraries, so the values are made from the generator's bits.
  static Tensor noise(const TensorType& type, std::mt19937& random) {
    const bool is_float = type.is_real() || type.dtype == DType::kFloat16;
    std::vector<float> values(type.elements());
    for (float& value : values)
      value = is_float ? static_cast<float>(random() >> 8) * 0x1p-24F : static_cast<float>(random() & 1);
    return {type, Bytes::create(type.bytes(), [&](uint8_t* out) {
              cast_elements(DType::kFloat32, values.data(), type.dtype, out, type.elements());
            })};
  }

  Signature signature_;
  size_t count_;
};

class MemorySource final : public SampleSource {
 public:
  explicit MemorySource(std::vector<std::vector<Tensor>> samples) : samples_(std::move(samples)) {}

  size_t size() const override { return samples_.size(); }
  std::string name(size_t index) const override { return cat("memory[", index, "]"); }
  std::string stem(size_t index) const override { return cat("memory_", index); }
  std::vector<Tensor> load(size_t index) const override { return samples_[index]; }

 private:
  std::vector<std::vector<Tensor>> samples_;
};

}  // namespace

Signature Signature::at(const Lengths& lengths) const {
  Signature sized = *this;
  sized.ranges = {};
  for (size_t input = 0; input < types.size(); ++input)
    sized.types[input] = input_type_at(ranges, input, types[input], lengths);
  return sized;
}

Lengths Signature::lengths_of(const std::vector<Shape>& shapes) const {
  Lengths lengths = lowest_lengths(ranges);
  if (lengths.empty()) return lengths;
  // Backwards, so that a message about inputs that disagree is about the later one.
  for (size_t input = shapes.size(); input-- > 0;) {
    read_lengths(ranges, input, types[input].shape.size(), shapes[input], lengths);
    with_context(cat("input '", names[input], "'"), [&] {
      for (size_t index = 0; index < lengths.size(); ++index) check_length(ranges.dimensions[index], lengths[index]);
    });
  }
  return lengths;
}

Lengths Signature::lengths_of(const std::vector<Tensor>& sample) const {
  std::vector<Shape> shapes(sample.size());
  std::ranges::transform(sample, shapes.begin(), &Tensor::shape);
  return lengths_of(shapes);
}

Signature Signature::of_inputs(const Program& program) {
  Signature inputs = of(program, program.inputs);
  inputs.ranges = {.dimensions = program.ranges.dimensions, .input_axes = program.ranges.input_axes};
  std::erase_if(inputs.ranges.input_axes, [&](const Binding& axis) { return axis.owner >= inputs.types.size(); });
  if (inputs.ranges.input_axes.empty()) inputs.ranges = {};
  return inputs;
}

crypto::Digest SampleSource::digest(std::span<const size_t> indices) const {
  std::string digests;
  for (const size_t index : indices) {
    for (const Tensor& tensor : load(index)) {
      const crypto::Digest digest = crypto::sha256(tensor.bytes().view());
      digests.append(digest.begin(), digest.end());
    }
  }
  return crypto::sha256(digests);
}

std::shared_ptr<const SampleSource> synthetic_source(const Signature& signature, size_t count) {
  return std::make_shared<SyntheticSource>(signature, count);
}

std::shared_ptr<const SampleSource> memory_source(std::vector<std::vector<Tensor>> samples) {
  return std::make_shared<MemorySource>(std::move(samples));
}

}  // namespace omf
