#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <utility>

#include "nnrt/stand_in.h"

namespace stand_in {

Controls controls;
constexpr std::array<size_t, 4> kDevices{7, 42, 43, 44};  // A CPU, then the accelerators.

const std::string& accelerator(size_t id) {
  rule(id >= kDevices[1] && id < kDevices[1] + controls.accelerators.size(), "the device is an accelerator");
  return controls.accelerators[id - kDevices[1]];
}

struct Counted {
  Counted() { ++controls.live_objects; }
  Counted(const Counted& /*other*/) : Counted() {}
  ~Counted() { --controls.live_objects; }
};

struct Indices {
  uint32_t* data;
  uint32_t size;
};
struct Description : Counted {
  Tensor tensor;
};
struct Quantization : Counted {
  std::vector<double> scales;
  std::vector<int32_t> zeros;
  std::vector<uint32_t> bits;
};
struct Model : Counted {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  std::vector<uint32_t> inputs, outputs;
  bool finished = false, built = false, build_was_tried = false, wants_fp16 = false;
  int performance_mode = 0;
  size_t device = 0;
  std::unique_ptr<bool[]> supported;

  Model() = default;
  Model(const Model& other)
      : Counted(), tensors(other.tensors), nodes(other.nodes), inputs(other.inputs), outputs(other.outputs) {}
  Model& open() {
    rule(!finished, "nothing can be added after Finish");
    return *this;
  }
  std::vector<uint32_t> list(const Indices* given) const {
    std::vector<uint32_t> found(given->data, given->data + given->size);
    for (const uint32_t index : found) rule(index < tensors.size(), "an index names a tensor");
    return found;
  }
};

/// Runs the body of an exported function, unless that is to fail.
template <class Body>
int call(std::string name, Body body) {
  name.erase(0, 5);
  ++controls.calls[name];
  if (name == controls.failing_function) return 1;
  try {
    body();
    return 0;
  } catch (const std::logic_error& broken) {
    controls.broken_rules.push_back(name + ": " + broken.what());
    return 2;
  }
}

template <class Make>
auto create(const char* name, Make make) {
  decltype(make()) made = nullptr;
  call(name, [&] { made = make(); });
  return made;
}

template <class T>
int destroy(T** object) {
  delete *object;
  *object = nullptr;
  return 0;
}

void finish(Model& model) {
  rule(!model.open().outputs.empty(), "inputs and outputs are specified before Finish");
  model.finished = true;
  model.supported = std::make_unique<bool[]>(model.nodes.size());
  for (size_t node = 0; node < model.nodes.size(); ++node)
    model.supported[node] = model.nodes[node].type != controls.rejected_operator;
}

/// NNRt's builders of these do not mark the node as quantized: Maximum, Transpose, PRelu, Gelu, Abs, Erf, Exp,
/// LeakyRelu, Clip, Neg, Reciprocal, Minimum and Swish. The sample driver says that it supports them, by their type
/// alone.
bool lacks_kernel(const Model& model, const Node& node) {
  constexpr std::array kUnmarked{20, 41, 46, 56, 58, 59, 60, 74, 76, 84, 85, 97, 105};
  return model.tensors[node.outputs.at(0)].type == kInt8 &&
         std::count(kUnmarked.begin(), kUnmarked.end(), node.type) > 0;
}

/// What the sources leave unclear, and so must not be relied on.
void check_settled(const Model& model, const Node& node) {
  constexpr int kConv2dTranspose = 9;
  rule(node.type != kConv2dTranspose, "the order of a transposed convolution's weights is not relied on");
  const int result = model.tensors[node.outputs.at(0)].type;
  for (const uint32_t index : node.inputs) {
    const int type = model.tensors[index].type;
    rule(type == result || type == kInt32, "only QuantDTypeCast goes between INT8 and float");
  }
}

void run(const Model& model, Description** inputs, Description** outputs) {
  std::vector<Tensor> tensors = model.tensors;
  for (size_t index = 0; index < model.inputs.size(); ++index)
    tensors[model.inputs[index]].data = inputs[index]->tensor.data;
  for (const Node& node : model.nodes) {
    compute(node, tensors);
    if (node.type != controls.miscomputed_operator) continue;
    std::vector<double> values = tensors[node.outputs[0]].values();
    for (double& value : values) value = -value;
    tensors[node.outputs[0]].assign(values);
  }
  for (size_t index = 0; index < model.outputs.size(); ++index) {
    const std::string& result = tensors[model.outputs[index]].data;
    rule(!result.empty(), "an output is computed");
    std::copy(result.begin(), result.end(), outputs[index]->tensor.data.begin());
  }
  ++controls.runs;
  controls.performance_mode = model.performance_mode;
}

void rule(bool holds, const std::string& text) {
  if (!holds) throw std::logic_error(text);
}

// A compilation and an executor are copies of their model, and a device tensor is a description with data.
#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT Controls* stand_in_controls() { return &controls; }

EXPORT int OH_NNDevice_GetAllDevicesID(const size_t** ids, uint32_t* count) {
  return call(__func__, [&] {
    rule(*ids == nullptr, "out-pointers start as null");
    *ids = kDevices.data();
    *count = 1 + controls.accelerators.size();
  });
}
EXPORT int OH_NNDevice_GetType(size_t id, int* type) {
  return call(__func__, [&] { *type = id == kDevices[0] ? 1 : 3; });
}
EXPORT int OH_NNDevice_GetName(size_t id, const char** name) {
  return call(__func__, [&] {
    rule(*name == nullptr, "out-pointers start as null");
    *name = accelerator(id).c_str();
  });
}

EXPORT void* OH_NNTensorDesc_Create() {
  return create(__func__, [] { return new Description; });
}
EXPORT int OH_NNTensorDesc_Destroy(Description** self) { return destroy(self); }
EXPORT int OH_NNTensorDesc_SetDataType(Description* self, int type) {
  return call(__func__, [&] { self->tensor.type = type; });
}
EXPORT int OH_NNTensorDesc_SetShape(Description* self, const int32_t* dims, size_t rank) {
  return call(__func__, [&] {
    rule(rank >= 1 && rank <= 10, "a rank is from 1 to 10");
    self->tensor.dims.assign(dims, dims + rank);
  });
}
EXPORT int OH_NNTensorDesc_SetFormat(Description* /*self*/, int format) {
  return call(__func__, [&] { rule(format != 1, "images are NHWC"); });
}

EXPORT void* OH_NNQuantParam_Create() {
  return create(__func__, [] { return new Quantization; });
}
EXPORT int OH_NNQuantParam_Destroy(Quantization** self) { return destroy(self); }
EXPORT int OH_NNQuantParam_SetScales(Quantization* self, const double* values, size_t count) {
  return call(__func__, [&] { self->scales.assign(values, values + count); });
}
EXPORT int OH_NNQuantParam_SetZeroPoints(Quantization* self, const int32_t* values, size_t count) {
  return call(__func__, [&] { self->zeros.assign(values, values + count); });
}
EXPORT int OH_NNQuantParam_SetNumBits(Quantization* self, const uint32_t* values, size_t count) {
  return call(__func__, [&] { self->bits.assign(values, values + count); });
}

EXPORT void* OH_NNModel_Construct() {
  return create(__func__, [] { return new Model; });
}
EXPORT void OH_NNModel_Destroy(Model** self) { destroy(self); }
EXPORT int OH_NNModel_AddTensorToModel(Model* self, const Description* added) {
  return call(__func__, [&] { self->open().tensors.push_back(added->tensor); });
}
EXPORT int OH_NNModel_SetTensorType(Model* self, uint32_t index, int tag) {
  return call(__func__, [&] { self->open().tensors.at(index).tag = tag; });
}
EXPORT int OH_NNModel_SetTensorData(Model* self, uint32_t index, const char* data, size_t bytes) {
  return call(__func__, [&] {
    Tensor& tensor = self->open().tensors.at(index);
    rule(tensor.data.empty() && bytes == tensor.bytes(), "data is set once, with the exact size");
    tensor.data.assign(data, bytes);
  });
}
EXPORT int OH_NNModel_SetTensorQuantParams(Model* self, uint32_t index, const Quantization* given) {
  return call(__func__, [&] {
    Tensor& tensor = self->open().tensors.at(index);
    const size_t count = given->scales.size();
    rule(given->zeros.size() == count && given->bits == std::vector<uint32_t>(count, 8),
         "the lists are equally long, and say 8 bits");
    rule(tensor.type == kInt8 && (count == 1 || count == static_cast<size_t>(tensor.dims[0])),
         "one scale, or one per channel");
    tensor.scales = given->scales;
    tensor.zeros = given->zeros;
  });
}
EXPORT int OH_NNModel_AddOperation(Model* self, int type, const Indices* attributes, const Indices* inputs,
                                   const Indices* outputs) {
  if (type == controls.unaddable_operator) return 2;
  return call(__func__, [&] {
    for (const uint32_t index : self->list(attributes))
      rule(self->tensors[index].tag != 0 && !self->tensors[index].data.empty(),
           "an attribute has its tag and data first");
    self->open().nodes.push_back({type, self->list(attributes), self->list(inputs), self->list(outputs)});
    check_settled(*self, self->nodes.back());
  });
}
EXPORT int OH_NNModel_SpecifyInputsAndOutputs(Model* self, const Indices* inputs, const Indices* outputs) {
  return call(__func__, [&] {
    rule(self->open().outputs.empty() && inputs->size <= 200 && outputs->size <= 200, "once, and at most 200 of each");
    self->inputs = self->list(inputs);
    self->outputs = self->list(outputs);
    for (const uint32_t index : self->inputs)
      rule(std::count(self->outputs.begin(), self->outputs.end(), index) == 0, "no tensor is both");
  });
}
EXPORT int OH_NNModel_Finish(Model* self) {
  return call(__func__, [&] { finish(*self); });
}
EXPORT int OH_NNModel_GetAvailableOperations(Model* self, size_t device, const bool** supported, uint32_t* count) {
  return call(__func__, [&] {
    rule(accelerator(device) != "HIAI_F", "that device is given only precompiled models");
    rule(self->finished && *supported == nullptr, "after Finish, with a null out-pointer");
    *supported = self->supported.get();
    *count = self->nodes.size();
  });
}

EXPORT void* OH_NNCompilation_Construct(const Model* model) {
  return create(__func__, [&] {
    rule(model->finished, "the model is finished");
    return new Model(*model);
  });
}
EXPORT void OH_NNCompilation_Destroy(Model** self) { destroy(self); }
EXPORT int OH_NNCompilation_SetDevice(Model* self, size_t device) {
  return call(__func__, [&] { self->device = device; });
}
EXPORT int OH_NNCompilation_EnableFloat16(Model* self, bool enable) {
  return call(__func__, [&] { self->wants_fp16 = enable; });
}
EXPORT int OH_NNCompilation_SetPerformanceMode(Model* self, int mode) {
  return call(__func__, [&] {
    rule(mode >= 0 && mode <= 4, "a performance mode is from 0 to 4");
    self->performance_mode = mode;
  });
}
EXPORT int OH_NNCompilation_Build(Model* self) {
  constexpr int kOperationForbidden = 4;
  const int status = call(__func__, [&] {
    rule(!std::exchange(self->build_was_tried, true), "a compilation is built once");
    const std::string& name = accelerator(self->device);
    self->built = (name.rfind("NPU_", 0) == 0 || name == "other") && (controls.has_fp16 || !self->wants_fp16);
    if (self->performance_mode != 0 && !controls.has_performance_modes) self->built = false;
    for (const Node& node : self->nodes) {
      rule(node.type != controls.rejected_operator, "the device takes every operator");
      if (node.type == controls.unbuildable_operator || lacks_kernel(*self, node)) self->built = false;
    }
  });
  return status == 0 && !self->built ? kOperationForbidden : status;
}

EXPORT void* OH_NNExecutor_Construct(Model* compilation) {
  return create(__func__, [&] {
    rule(compilation->built, "the compilation is built");
    auto* executor = new Model(*compilation);
    executor->performance_mode = compilation->performance_mode;
    return executor;
  });
}
EXPORT void OH_NNExecutor_Destroy(Model** self) { destroy(self); }
EXPORT void* OH_NNExecutor_CreateInputTensorDesc(const Model* self, size_t index) {
  return create(__func__, [&] { return new Description{{}, self->tensors[self->inputs.at(index)]}; });
}
EXPORT void* OH_NNExecutor_CreateOutputTensorDesc(const Model* self, size_t index) {
  return create(__func__, [&] { return new Description{{}, self->tensors[self->outputs.at(index)]}; });
}
EXPORT int OH_NNExecutor_RunSync(Model* self, Description** inputs, size_t input_count, Description** outputs,
                                 size_t output_count) {
  return call(__func__, [&] {
    rule(input_count == self->inputs.size() && output_count == self->outputs.size(), "every port has a tensor");
    run(*self, inputs, outputs);
  });
}

EXPORT void* OH_NNTensor_Create(size_t device, Description* description) {
  return create(__func__, [&] {
    rule(!accelerator(device).empty(), "memory is the device's");
    auto* made = new Description(*description);
    made->tensor.data.assign(made->tensor.bytes(), '\0');
    return made;
  });
}
EXPORT int OH_NNTensor_Destroy(Description** self) { return destroy(self); }
EXPORT void* OH_NNTensor_GetDataBuffer(Description* self) {
  return create(__func__, [&] { return self->tensor.data.data(); });
}
EXPORT int OH_NNTensor_GetSize(const Description* self, size_t* bytes) {
  return call(__func__, [&] { *bytes = self->tensor.data.size(); });
}

}  // namespace stand_in
