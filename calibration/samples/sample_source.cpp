#include "calibration/samples/sample_source.h"

#include <random>

#include "format/error.h"

namespace omf {
namespace {

class SyntheticSource final : public SampleSource {
 public:
  SyntheticSource(Types types, size_t count) : types_(std::move(types)), count_(count) {}

  size_t size() const override { return count_; }
  std::string name(size_t index) const override { return count_ == 1 ? "synthetic" : cat("synthetic[", index, "]"); }
  std::string stem(size_t index) const override { return cat("synthetic_", index); }
  bool is_synthetic() const override { return true; }

  std::vector<Tensor> load(size_t index) const override {
    std::mt19937 random(index);
    std::vector<Tensor> tensors;
    tensors.reserve(types_.size());
    for (const TensorType& type : types_) tensors.push_back(noise(type, random));
    return tensors;
  }

 private:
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

  Types types_;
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
  return std::make_shared<SyntheticSource>(signature.types, count);
}

std::shared_ptr<const SampleSource> memory_source(std::vector<std::vector<Tensor>> samples) {
  return std::make_shared<MemorySource>(std::move(samples));
}

}  // namespace omf
