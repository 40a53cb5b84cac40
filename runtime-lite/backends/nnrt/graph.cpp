#include "runtime-lite/backends/nnrt/graph.h"

#include <algorithm>
#include <array>

#include "runtime-lite/backends/nnrt/legalize.h"

namespace omf::nnrt {
namespace {

/// Lends a list to one call.
struct List : Indices {
  explicit List(const std::vector<uint32_t>& items) : Indices{items.data(), static_cast<uint32_t>(items.size())} {}
};

}  // namespace

void copy_across(const TensorType& type, const void* from, void* to) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  const uint8_t flip = type.is_quantized() ? 0x80 : 0;
  std::transform(bytes, bytes + type.bytes(), static_cast<uint8_t*>(to), [flip](uint8_t byte) { return byte ^ flip; });
}

Graph::Graph(const Library& library, const Program& program, size_t first, size_t count)
    : model(own(library.Model_Construct(), library.Model_Destroy, "a model")),
      library_(library),
      tensors_(program.tensors) {
  const std::vector<int64_t> last_uses = program.last_uses();
  for (size_t place = 0; place < count; ++place) {
    const Operation& operation = program.operations[first + place];
    for (const TensorId id : operation.inputs) {
      const bool is_new = id != kAbsent && !tensors_[id].constant && indices_.count({id, false}) == 0;
      if (is_new && std::count(inputs.begin(), inputs.end(), id) == 0) inputs.push_back(id);
    }
    for (const Operation& step : legalize(operation, tensors_)) {
      add_operation(step);
      owners_.push_back(place);
    }
    if (last_uses[operation.outputs[0]] >= static_cast<int64_t>(first + count)) outputs.push_back(operation.outputs[0]);
  }
  std::array<std::vector<uint32_t>, 2> ports;
  for (const TensorId id : inputs) ports[0].push_back(tensor(id, false));
  for (const TensorId id : outputs) ports[1].push_back(tensor(id, false));
  const List in(ports[0]);
  const List out(ports[1]);
  check(library.Model_SpecifyInputsAndOutputs(model.get(), &in, &out), "take the inputs and outputs");
  check(library.Model_Finish(model.get()), "finish a model");
}

std::vector<bool> Graph::supported(const Accelerator& device) const {
  const bool* flags = nullptr;
  uint32_t count = 0;
  check(library_.Model_GetAvailableOperations(model.get(), device.id, &flags, &count), "say what the device supports");
  require(count == owners_.size(), "NNRt answered for ", count, " operators of ", owners_.size());
  std::vector<bool> operations(owners_.back() + 1, true);
  for (uint32_t node = 0; node < count; ++node) {
    if (!flags[node]) operations[owners_[node]] = false;
  }
  return operations;
}

uint32_t Graph::add_tensor(DataType type, const Shape& shape, std::string_view data, const Encoding& encoding) {
  const auto description = own(library_.TensorDesc_Create(), library_.TensorDesc_Destroy, "a tensor");
  std::vector<int32_t> dims(shape.begin(), shape.end());
  dims.resize(std::max<size_t>(dims.size(), 1), 1);
  check(library_.TensorDesc_SetDataType(description.get(), type), "set a type");
  check(library_.TensorDesc_SetShape(description.get(), dims.data(), dims.size()), "set a shape");
  check(library_.TensorDesc_SetFormat(description.get(), dims.size() == 4 ? Format::kNhwc : Format::kNone),
        "set a format");
  check(library_.Model_AddTensorToModel(model.get(), description.get()), "add a tensor");
  if (type == DataType::kInt8 && !encoding.scales.empty()) {
    const auto parameters = own(library_.QuantParam_Create(), library_.QuantParam_Destroy, "quantization parameters");
    const std::vector<double> scales(encoding.scales.begin(), encoding.scales.end());
    const std::vector<int32_t> zeros(scales.size(), encoding.is_uint8() ? encoding.zero_point - 128 : 0);
    const std::vector<uint32_t> bits(scales.size(), 8);
    check(library_.QuantParam_SetScales(parameters.get(), scales.data(), scales.size()), "set scales");
    check(library_.QuantParam_SetZeroPoints(parameters.get(), zeros.data(), zeros.size()), "set zero points");
    check(library_.QuantParam_SetNumBits(parameters.get(), bits.data(), bits.size()), "set bit widths");
    check(library_.Model_SetTensorQuantParams(model.get(), tensor_count_, parameters.get()), "quantize a tensor");
  }
  if (!data.empty())
    check(library_.Model_SetTensorData(model.get(), tensor_count_, data.data(), data.size()), "take a constant");
  return tensor_count_++;
}

uint32_t Graph::add_parameter(const Parameter& parameter) {
  const uint32_t index = add_tensor(parameter.type, parameter.shape, parameter.bytes);
  if (parameter.tag != Tag::kTensor)
    check(library_.Model_SetTensorType(model.get(), index, parameter.tag), "take an attribute");
  return index;
}

uint32_t Graph::tensor(TensorId id, bool as_stored) {
  const auto [entry, is_new] = indices_.try_emplace({id, as_stored});
  if (!is_new) return entry->second;
  const TensorSlot& slot = tensors_[id];
  const bool widens = !as_stored && !slot.type.is_quantized();
  const TensorType type = widens ? slot.type.decoded() : slot.type;
  std::string data(slot.constant ? type.bytes() : 0, '\0');
  if (slot.constant) copy_across(type, (widens ? slot.constant.decoded() : slot.constant).data<void>(), data.data());
  has_floats |= widens;
  const DataType stored = widens                           ? DataType::kFloat32
                          : type.encoding.is_accumulator() ? DataType::kInt32
                                                           : DataType::kInt8;
  return entry->second = add_tensor(stored, type.shape, data, type.encoding);
}

void Graph::add_operation(const Operation& operation) {
  const Node node = translate(operation, tensors_);
  const bool integer_layer = as_layer(operation.op) != nullptr && tensors_[operation.inputs[0]].type.is_quantized();
  std::vector<uint32_t> operands;
  std::vector<uint32_t> attributes;
  for (size_t operand = 0; operand < node.operands; ++operand)
    operands.push_back(tensor(operation.inputs[operand], integer_layer && operand > 0));
  for (const Parameter& parameter : node.parameters)
    (parameter.tag == Tag::kTensor ? operands : attributes).push_back(add_parameter(parameter));
  const uint32_t result = tensor(operation.outputs[0], false);
  const List in(operands);
  const List tagged(attributes);
  const Indices out{&result, 1};
  check(library_.Model_AddOperation(model.get(), node.type, &tagged, &in, &out), "add an operator");
}

}  // namespace omf::nnrt
