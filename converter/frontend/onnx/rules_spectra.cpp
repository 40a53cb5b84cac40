// The front ends of audio models.

#include "converter/frontend/lowering/spectra.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

ValueId fourier_transform(ImportBuilder& b, const SourceNode& node) {
  const int64_t given_axis = node.opset < 20 ? node.integer("axis", 1) : node.has(2) ? node.constant_int(2) : -2;
  const int64_t axis = resolve_axis(given_axis, b.rank(node[0]));
  FourierTransform transform{
      .length = b.shape(node[0])[axis], .inverse = node.flag("inverse"), .one_sided = node.flag("onesided")};
  if (transform.inverse && transform.one_sided) transform.length = 2 * (transform.length - 1);
  if (node.has(1)) transform.length = node.constant_int(1);
  return lower_fourier_transform(b, node[0], axis, transform);
}

ValueId short_time_transform(ImportBuilder& b, const SourceNode& node) {
  enum Input : uint8_t { kSignal, kStep, kWindow, kLength };
  // PyTorch leaves out the last axis of a real signal.
  const ValueId signal = b.rank(node[kSignal]) == 2 ? insert_axis(b, node[kSignal], 0) : node[kSignal];
  const FourierTransform transform{
      .length = node.has(kLength) ? node.constant_int(kLength) : b.type(node[kWindow]).elements(),
      .one_sided = node.flag("onesided", true)};
  return lower_short_time_transform(b, signal, node.optional(kWindow), node.constant_int(kStep), transform);
}

ValueId in_output_type(ImportBuilder& b, const SourceNode& node, const Tensor& values) {
  return lower_standard(b, "Cast", {b.constant(values)}, {{"to", node.integer("output_datatype", kOnnxFloat)}});
}

ImportRule window_function(const char* op_type, const std::vector<double>& weights) {
  return {op_type, 1, [weights](ImportBuilder& b, const SourceNode& node) {
            const int64_t size = std::max<int64_t>(node.constant_int(0), -1);
            return in_output_type(b, node, cosine_window(size, node.flag("periodic", true) ? size : size - 1, weights));
          }};
}

ValueId mel_matrix(ImportBuilder& b, const SourceNode& node) {
  return in_output_type(b, node,
                        mel_weights({.count = node.constant_int(0),
                                     .transform_length = node.constant_int(1),
                                     .sample_rate = node.constant_int(2),
                                     .lowest_hertz = node.constant_float(3),
                                     .highest_hertz = node.constant_float(4)}));
}

}  // namespace

ImportRules spectrum_rules() {
  return {
      {"DFT", 3, fourier_transform, "Up to 4096 points, as a matrix product"},
      {"MelWeightMatrix", 5, mel_matrix},
      {"STFT", 4, short_time_transform, "Frames of up to 4096 points, as a convolution"},
      window_function("BlackmanWindow", {0.42, -0.5, 0.08}),
      window_function("HammingWindow", {25.0 / 46, -21.0 / 46}),
      window_function("HannWindow", {0.5, -0.5}),
  };
}

}  // namespace omf
