// Models that come quantized. The expected values are worked out from the operators' definitions.

#include <cmath>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

/// Whether the model has layers, and all run on the integer kernels.
bool runs_on_integers(const std::string& text) {
  Graph graph = import_model(onnx_model(text)).graph;
  optimize(graph);
  const auto layers = std::ranges::count_if(graph.nodes, &Node::is_layer);
  return layers > 0 &&
         layers == std::ranges::count_if(graph.nodes, [&](const Node& node) { return graph.is_integer_layer(node); });
}

/// Adds a constant of a type that the text syntax may lack.
void add_raw_initializer(onnx::ModelProto& model, const std::string& name, int type, const Shape& shape,
                         const std::string& bytes) {
  onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(type);
  for (const int64_t length : shape) tensor.add_dims(length);
  tensor.set_raw_data(bytes);
}

TEST_CASE("Operator form and dynamic quantization run on the integer kernels", "[import]") {
  // This input has the scale 1 and the zero point 55, so its levels less that are [-55, 200].
  const PortValues dynamic_input{{-55, 200}};
  const std::vector<OnnxExample> examples{
      // The weights less their zero point are [-100, 155], which do not fit int8. (-100 + 310 + 6) / 4 + 10 = 64.
      {R"((uint8[1,1,1,2] x) => (uint8[] y) <float s = {0.5}, uint8 z = {10}, uint8[1,1,1,2] w = {0, 255},
          float ws = {0.25}, uint8 wz = {100}, int32[1] b = {6}> { y = QLinearConv(x, s, z, w, ws, wz, s, z, b) })",
       {{11, 12}},
       {{64}}},
      {R"((int8[1,2] x) => (int8[] y) <float s = {1}, int8 z = {-3}, int8[2,2] w = {1, 2, 3, 4}, float[2] ws = {1, 2},
          int8[2] wz = {0, 0}> { m = QLinearMatMul(x, s, z, w, ws, wz, s, z)
          y = com.microsoft.QLinearAdd(m, s, z, x, s, z, s, z) })",
       {{-2, -1}},
       {{5, 19}}},
      {R"((uint8[1,2] x) => (float[] y) <float s = {0.5}, uint8 z = {1}, int8[1,2] w = {2, -3}, int8 wz = {0},
          int32[1] b = {20}> { y = com.microsoft.QGemm<transB = 1>(x, s, z, w, s, wz, b) })",
       {{2, 3}},
       {{4}}},
      {R"((float[1,2] x) => (int32[] y) <uint8[2,2] w = {0, 255, 255, 1}, uint8[2] wz = {5, 0}> {
          q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z, wz) })",
       dynamic_input,
       {{-55 * -5 + 200 * 250, -55 * 255 + 200}}},
      {R"((float[1,1,1,2] x) => (int32[] y) <int8[1,1,1,2] w = {1, 10}> {
          q, s, z = DynamicQuantizeLinear(x)  y = ConvInteger<pads = [0, 1, 0, 1]>(q, w, z) })",
       dynamic_input,
       {{-550, 1945, 200}}},
      {R"((float[1,2] x) => (float[] y) <int8[2,1] w = {2, 1}, float ws = {0.5}> {
          y = com.microsoft.DynamicQuantizeMatMul(x, w, ws) })",
       dynamic_input,
       {{45}}},
  };
  CHECK(failed_example(examples) == "");
  for (const OnnxExample& example : examples) {
    INFO(example.text);
    CHECK(runs_on_integers(example.text));
  }
}

TEST_CASE("The float layers of a partly quantized model are quantized, and its own scales stay", "[import]") {
  // Only the middle one of three layers is quantized.
  onnx::ModelProto model = onnx_model(R"((float[4,2] x) => (float[] y)
      <float s = {0.03125}, uint8 z = {128}, int8[2,2] levels = {50, -20, 30, 70}, float step = {0.0125}> {
      a = MatMul(x, first)  aq = QuantizeLinear(a, s, z)  ad = DequantizeLinear(aq, s, z)
      w = DequantizeLinear(levels, step)  b = MatMul(ad, w)
      bq = QuantizeLinear(b, s, z)  bd = DequantizeLinear(bq, s, z)  c = MatMul(bd, last)  y = Tanh(c) })");
  Random random(1);
  add_initializer(model, "first", random.floats({2, 2}, -2, 2));
  add_initializer(model, "last", random.floats({2, 8}));
  Graph graph = import_model(model).graph;
  optimize(graph);
  const TestSamples samples(graph, 24, [&](int /*index*/) { return random_inputs(graph, random); });
  const auto rule = GENERATE(std::optional<RangeRule>(), std::optional(RangeRule::kMinMax));
  const Quantized made = quantize(
      graph, samples.set, {.constraints = {.soc = load_soc("cpu")}, .rule = rule, .budget = {.max_float_share = 0}});

  std::vector<Encoding> inputs;
  for (const Node& node : made.graph.nodes) {
    if (made.graph.is_integer_layer(node)) inputs.push_back(made.graph.type(node.inputs[Layer::kInput]).encoding);
  }
  REQUIRE(inputs.size() == 3);
  CHECK(inputs[1] == Encoding::uint8(0.03125F, 128));
  CHECK(inputs[2] == inputs[1]);
  CHECK(made.result.plan.layers.size() == 2);
  CHECK(cosine_on(samples.set, made.graph, graph) > 0.999);
}

TEST_CASE("A quantized LSTM has the real values of its weights", "[import]") {
  // The sums are 0 for the gates, which are then half open, and 1 for the candidate.
  CHECK(failed_example({{R"((float[1,1,1] x) => (float[] y)
                             <int8[1,1,4] w = {3, 3, 3, 5}, float[1] s = {0.25}, int8[1] z = {3}> {
                             y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 1>(x, w, w, , , , , , s, z, s, z) })",
                         {{2}},
                         {{std::tanh(std::tanh(1.0F) / 2) / 2}}}}) == "");
}

TEST_CASE("Levels of 16 bits round and saturate as their type does", "[import]") {
  CHECK(failed_example({{R"((float[4] x) => (float[] y) <float s = {0.5}, uint16 z = {1000}> {
                             q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) })",
                         {{-600, 0.25F, 300.3F, 40000}},
                         {{-500, 0, 300.5, 32267.5}}}}) == "");
}

TEST_CASE("Weights in 4-bit blocks stay packed", "[import]") {
  constexpr int kInt4 = 22;
  onnx::ModelProto blocked = onnx_model(R"((float[1,4] x) => (float[] y) <float[2,1] s = {1, 0.5}> {
      v = DequantizeLinear<axis = 0, block_size = 2>(w, s)  y = MatMul(x, v) })",
                                        21);
  add_raw_initializer(blocked, "w", kInt4, {4, 1}, "\x87\x2F");  // 7, -8, -1, 2
  // The same numbers, stored 8 higher.
  const onnx::ModelProto fused =
      onnx_model(R"((float[1,4] x) => (float[] y) <float[2] s = {1, 0.5}, uint8[1,2,1] w = {15, 167}> {
      y = com.microsoft.MatMulNBits<K = 4, N = 1, bits = 4, block_size = 2>(x, w, s) })");
  for (const onnx::ModelProto& model : {blocked, fused}) {
    CHECK(run_model(model, {{1, 10, 100, 1000}}) == PortValues{{7 - 80 - 50 + 1000}});
    const Graph graph = import_model(model).graph;
    const auto layer = std::ranges::find_if(graph.nodes, &Node::is_layer);
    REQUIRE(layer != graph.nodes.end());
    CHECK(graph.type(layer->inputs[Layer::kWeights]).encoding == Encoding::packed(4, 2));
  }
}

TEST_CASE("A bfloat16 constant is widened, and an 8-bit float is refused by name", "[import]") {
  const auto with_constant = [](int type, const std::string& bytes) {
    onnx::ModelProto model = onnx_model("(float[1] x) => (float[] y) { f = Cast<to = 1>(c)  y = Add(x, f) }");
    add_raw_initializer(model, "c", type, {1}, bytes);
    return run_model(model, {{0}});
  };
  CHECK(with_constant(16, "\x20\xC0") == PortValues{{-2.5}});
  CHECK_REFUSED(with_constant(17, "\x01"), "float8e4m3fn");
}

}  // namespace
}  // namespace omf::test
