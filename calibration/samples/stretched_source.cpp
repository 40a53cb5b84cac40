#include "calibration/samples/stretched_source.h"

#include <algorithm>

namespace omf {
namespace {

Tensor stretched_along(const Tensor& tensor, int64_t axis, int64_t length) {
  const AxisSplit from(tensor.shape(), axis);
  if (from.length == length) return tensor;
  TensorType type = tensor.type();
  type.shape[axis] = length;
  if (tensor.elements() == 0) return Tensor::zeros(type);
  const int64_t row_bytes = from.inner * type.element_bytes();
  const auto fill = [&](uint8_t* out) {
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      const uint8_t* rows = tensor.data<uint8_t>() + outer * from.length * row_bytes;
      for (int64_t done = 0; done < length; done += from.length)
        out = std::copy_n(rows, std::min(from.length, length - done) * row_bytes, out);
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

class StretchedSource final : public SampleSource {
 public:
  StretchedSource(std::shared_ptr<const SampleSource> source, Types types)
      : source_(std::move(source)), types_(std::move(types)) {}

  size_t size() const override { return source_->size(); }
  std::string name(size_t index) const override { return source_->name(index); }
  std::string stem(size_t index) const override { return source_->stem(index); }
  bool is_synthetic() const override { return source_->is_synthetic(); }

  std::vector<Tensor> load(size_t index) const override {
    std::vector<Tensor> tensors = source_->load(index);
    for (size_t input = 0; input < tensors.size(); ++input) {
      for (int64_t axis = 0; axis < types_[input].rank(); ++axis)
        tensors[input] = stretched_along(tensors[input], axis, types_[input].shape[axis]);
    }
    return tensors;
  }

 private:
  std::shared_ptr<const SampleSource> source_;
  Types types_;
};

}  // namespace

std::shared_ptr<const SampleSource> stretched_source(std::shared_ptr<const SampleSource> source, Types types) {
  return std::make_shared<StretchedSource>(std::move(source), std::move(types));
}

}  // namespace omf
