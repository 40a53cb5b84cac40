#include "converter/export/onnx_values.h"

#include "optimizer/builder.h"

namespace omf {

OnnxValues::OnnxValues(OnnxWriter& writer, const Program& program, OnnxDialect dialect)
    : tensors(program.tensors), writer_(writer), dialect_(dialect) {
  for (const Port& port : program.inputs) {
    writer.add_input(port.name, type(port.tensor));
    set_stored(port.tensor, port.name, natural(port.tensor));
  }
}

Shape OnnxValues::natural(TensorId id) const { return iota(type(id).rank()); }

Shape OnnxValues::order_of(TensorId id) const {
  return forms_.contains(id) ? forms_.at(id).front().first : natural(id);
}

std::string OnnxValues::stored(TensorId id, const Shape& order) {
  Shape shape = type(id).shape;
  const bool widens = shape.size() < order.size();
  const bool broadcasts_as_it_is = shape.empty() || std::ranges::is_sorted(order);
  if (widens && broadcasts_as_it_is) return stored(id, natural(id));
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  if (const Tensor& constant = tensors[id].constant) {
    if (!type(id).is_quantized() && !widens) return expanded(constant, order);
    const bool keeps_storage = type(id).is_quantized() && dialect_ == OnnxDialect::kQdq;
    return writer_.constant(transposed((keeps_storage ? constant : constant.decoded()).reshaped(shape), order));
  }
  if (widens) return writer_.add("Transpose", {writer_.reshape(stored(id, natural(id)), shape)}, {{"perm", order}});
  // Nothing is known of the result of a refused operation, and that export fails anyway.
  if (!forms_.contains(id)) return "";

  auto& forms = forms_[id];
  for (const auto& [known, name] : forms) {
    if (known == order) return name;
  }
  const auto [from, source] = forms.front();
  forms.emplace_back(order, writer_.add("Transpose", {source}, {{"perm", permuted(inverse(from), order)}}));
  return forms.back().second;
}

std::string OnnxValues::read(TensorId id, const Shape& order, const std::optional<Shape>& shape) {
  std::string x = stored(id, order);
  if (shape && *shape != permuted(type(id).shape, order)) x = writer_.reshape(x, *shape);
  return type(id).is_quantized() && dialect_ == OnnxDialect::kQdq ? convert("DequantizeLinear", x, type(id).encoding)
                                                                  : x;
}

void OnnxValues::write(TensorId id, const std::string& name, const Shape& order, bool reshapes) {
  std::string x = name;
  if (const Encoding& encoding = type(id).encoding; type(id).is_quantized()) {
    // A quantized model may rely on saturation for its Relu, so floats have to saturate too.
    const auto level = [&](int32_t q) {
      return writer_.scalar(static_cast<float>(q - encoding.zero_point) * encoding.scale());
    };
    x = dialect_ == OnnxDialect::kQdq ? convert("QuantizeLinear", x, encoding)
                                      : writer_.add("Clip", {x, level(0), level(encoding.top_level())});
    if (dialect_ == OnnxDialect::kAscend) clipped_[x] = name;
  }
  set_stored(id, reshapes ? writer_.reshape(x, permuted(type(id).shape, order)) : x, order);
}

void OnnxValues::transpose(TensorId result, TensorId source, const Shape& order) {
  const Shape known = order_of(source);
  set_stored(result, stored(source, known), permuted(inverse(order), known));
}

std::string OnnxValues::expanded(const Tensor& constant, const Shape& order) {
  auto& [source, name] = expanded_[{constant.data<uint8_t>(), order}];
  if (source && source.type() == constant.type()) return name;
  source = constant;
  const Encoding& encoding = constant.type().encoding;
  if (!encoding.is_half() && !encoding.is_int8()) return name = writer_.constant(transposed(constant.decoded(), order));

  const std::string floats = writer_.cast(writer_.constant(transposed(constant, order)), DType::kFloat32);
  if (encoding.is_half()) return name = floats;
  Shape per_channel(order.size(), 1);
  per_channel.front() = std::ssize(encoding.scales);
  const Tensor scales = Tensor::of_floats(permuted(per_channel, order), encoding.scales);
  return name = writer_.add("Mul", {floats, writer_.constant(scales)});
}

std::string OnnxValues::convert(const char* op_type, const std::string& x, const Encoding& encoding, int64_t axis) {
  const bool per_channel = std::ranges::count(encoding.scales, encoding.scale()) != std::ssize(encoding.scales);
  const Shape shape = per_channel ? Shape{std::ssize(encoding.scales)} : Shape{};
  const DType zero_type = TensorType{.encoding = encoding}.stored_dtype();
  const std::string scale =
      writer_.constant(Tensor::of_floats(shape, per_channel ? encoding.scales : std::vector{encoding.scale()}));
  const std::string zero =
      writer_.constant(Tensor::of_ints(shape, Shape(product(shape), encoding.zero_point), zero_type));
  return writer_.add(op_type, {x, scale, zero},
                     per_channel ? OnnxWriter::Attributes{{"axis", axis}} : OnnxWriter::Attributes{});
}

}  // namespace omf
