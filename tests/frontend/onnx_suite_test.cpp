// ONNX's own operator tests, from where the system installed them: each must be right, or refused.

#include <filesystem>

#include "converter/frontend/onnx/model_file.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

namespace fs = std::filesystem;

std::vector<onnx::TensorProto> read_tensors(const fs::path& test, const char* kind) {
  std::vector<onnx::TensorProto> tensors;
  for (fs::path file; fs::exists(file = test / "test_data_set_0" / cat(kind, "_", tensors.size(), ".pb"));) {
    require(tensors.emplace_back().ParseFromString(content_of(file)), "not a tensor");
  }
  return tensors;
}

/// Shapes are bound at conversion, so a model whose inputs decide one is given all but the first as constants.
Graph import_with_known_shapes(onnx::ModelProto model, const std::vector<onnx::TensorProto>& inputs) {
  try {
    return import_model(model).graph;
  } catch (const Error&) {
    for (int index = 1; index < std::ssize(inputs); ++index) {
      onnx::TensorProto& constant = *model.mutable_graph()->add_initializer() = inputs[index];
      constant.set_name(model.graph().input(index).name());
    }
    return import_model(model).graph;
  }
}

/// Whether the model was converted. Only import may refuse one: whatever is thrown after that fails the test.
bool check_test(const fs::path& test) {
  ModelFile file(test / "model.onnx");
  std::vector<onnx::TensorProto> given;
  Graph graph;
  try {
    given = read_tensors(test, "input");
    graph = import_with_known_shapes(file.proto(), given);
  } catch (const Error&) {
    return false;
  }
  optimize(graph);

  std::vector<Tensor> inputs;
  for (const TensorType& type : graph.input_types()) {
    const Tensor value = file.read(given.at(inputs.size()));
    inputs.emplace_back(type.with_shape(value.shape()),
                        Bytes::create(value.elements() * type.element_bytes(), [&](uint8_t* out) {
                          cast_elements(value.type().dtype, value.data<void>(), type.dtype, out, value.elements());
                        }));
  }
  const std::vector<Tensor> outputs = run_graph(graph, inputs);
  const std::vector<onnx::TensorProto> expected = read_tensors(test, "output");
  for (size_t index = 0; index < outputs.size(); ++index) {
    const bool is_half = expected.at(index).data_type() == onnx::TensorProto::FLOAT16;
    CHECK((outputs[index].type().dtype == DType::kFloat16) == is_half);
    // The file gives float16 as float32.
    const Tensor actual =
        is_half ? Tensor::of_floats(outputs[index].shape(), outputs[index].to_floats()) : outputs[index];
    CHECK_CLOSE(actual, file.read(expected.at(index)), is_half ? 2e-3 : 2e-4);
  }
  return true;
}

TEST_CASE("ONNX's operator tests are right or refused", "[onnx_suite][.]") {
  const char* root = std::getenv("ONNX_TEST_DATA");
  REQUIRE(root != nullptr);
  int converted = 0;
  for (const char* group : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const auto& test : fs::directory_iterator(fs::path(root) / group)) {
      // Here the test data and ONNX Runtime disagree. Models are checked against ONNX Runtime, so we follow that.
      const std::string name = test.path().filename();
      if (name.starts_with("test_resize_downsample_scales") && name.ends_with("align_corners")) continue;
      INFO(name);
      CHECK_NOTHROW(converted += check_test(test.path()) ? 1 : 0);
    }
  }
  CHECK(converted >= 700);
}

}  // namespace
}  // namespace omf::test
