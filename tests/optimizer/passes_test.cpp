#include "optimizer/passes/passes.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"

namespace omf::test {
namespace {

/// Optimizes ONNX nodes that turn x, of shape [1, 4, 6, 6], into y, and checks that the result stays the same.
Graph optimized(const std::string& nodes) {
  onnx::ModelProto model = onnx_model(
      "(float[1,4,6,6] x) => (float[] y) <float half = {0.5}, float one = {1}, float two = {2}, float three = {3},"
      "float six = {6}, float zero = {0}, float root2 = {1.4142135}, "
      "float tiny = {0.0000001}, float nearly_one = {0.9999999}, float tenth = {0.1}, float cubic = {0.044715},"
      "float root_2_by_pi = {0.7978846}, int64[8] border = {0,0,1,1,0,0,1,1},"
      "int64[5] grouped = {1,2,2,6,6}, int64[4] whole = {1,4,6,6}> {" +
      nodes + "}");
  Random random(1);
  add_initializer(model, "w", random.floats({4, 4, 3, 3}));
  add_initializer(model, "matrix", random.floats({144, 4}));
  add_initializer(model, "slope", random.floats({4, 1, 1}));
  add_initializer(model, "row", random.floats({6}));
  for (const char* name : {"gain", "shift", "mean", "var"}) add_initializer(model, name, random.floats({4}, 0.5F, 2));

  Graph graph = import_model(model).graph;
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const Tensor before = run_graph(graph, inputs).front();
  optimize(graph);
  CHECK_CLOSE(run_graph(graph, inputs).front(), before, 1e-4);
  return graph;
}

TEST_CASE("A layer takes in its BatchNorm and activation, however that is spelled", "[optimizer]") {
  const auto [activation, kind] = GENERATE(table<std::string, UnaryKind>({
      {"y = Relu(n)", UnaryKind::kClip},
      {"y = Clip(n, zero, six)", UnaryKind::kClip},
      {"r = Relu(n) y = Min(r, six)", UnaryKind::kClip},
      {"y = LeakyRelu<alpha = 0.1>(n)", UnaryKind::kLeakyRelu},
      {"y = PRelu(n, slope)", UnaryKind::kLeakyRelu},
      {"y = HardSwish(n)", UnaryKind::kHardSwish},
      {"s = HardSigmoid<alpha = 0.16666667>(n) y = Mul(s, n)", UnaryKind::kHardSwish},
      {"a = Add(n, three) s = Clip(a, zero, six) m = Mul(n, s) y = Div(m, six)", UnaryKind::kHardSwish},
      {"s = Sigmoid(n) y = Mul(n, s)", UnaryKind::kSilu},
      {"a = Add(n, three) s = Clip(a, zero, six) y = Div(s, six)", UnaryKind::kHardSigmoid},
      {"m = Neg(n) e = Exp(m) a = Add(one, e) y = Reciprocal(a)", UnaryKind::kSigmoid},
      {"m = Neg(n) e = Exp(m) a = Add(one, e) y = Div(n, a)", UnaryKind::kSilu},
      {"m = Mul(n, tenth) y = Max(n, m)", UnaryKind::kLeakyRelu},
      {"m = Mul(n, tenth) g = Greater(n, zero) y = Where(g, n, m)", UnaryKind::kLeakyRelu},
      {"r = Relu(n) a = Abs(n) d = Sub(n, a) s = Mul(slope, d) h = Mul(s, half) y = Add(r, h)", UnaryKind::kLeakyRelu},
      {"p = Pow(n, three) q = Mul(p, cubic) a = Add(n, q) u = Mul(a, root_2_by_pi) t = Tanh(u) g = Add(t, one)"
       "h = Mul(half, n) y = Mul(h, g)",
       UnaryKind::kGeluTanh},
      {"d = Div(n, root2) e = Erf(d) a = Add(e, one) m = Mul(n, a) y = Mul(m, half)", UnaryKind::kGelu},
  }));
  const std::string layer = GENERATE("Conv", "ConvTranspose");
  const Graph graph =
      optimized("c = " + layer + "(x, w) n = BatchNormalization(c, gain, shift, mean, var) " + activation);
  REQUIRE(outline(graph) == "Transpose " + layer + "2d Transpose");
  CHECK(as_layer(graph.nodes[1].op)->activation.kind == kind);
  CHECK(graph.nodes[1].name == layer + ":c");
}

TEST_CASE("The layer of docs/architecture.md goes through the stages as it says", "[optimizer]") {
  onnx::ModelProto model = onnx_model(
      "(float[1,3,8,8] x) => (float[] y) { c = Conv(x, w) n = BatchNormalization(c, p, p, p, p) y = Relu(n) }");
  Random random(1);
  add_initializer(model, "w", random.floats({4, 3, 3, 3}));
  add_initializer(model, "p", random.floats({4}, 0.5F, 2));
  Graph graph = import_model(model).graph;
  CHECK(outline(graph) == "Transpose Conv2d Transpose Mul Add Max");
  passes::simplify(graph);
  passes::sink_transposes(graph);
  CHECK(outline(graph) == "Transpose Conv2d Mul Add Clip Transpose");
  optimize(graph);
  CHECK(outline(graph) == "Transpose Conv2d Transpose");

  const Soc soc = load_soc("npu310");
  place_by_rules(graph, soc, {});
  const TestSamples samples(graph, 4, [&](int) { return random_inputs(graph, random); });
  Graph quantized = quantize(graph, samples.set, {.constraints = {soc}, .rule = RangeRule::kMinMax}).graph;
  CHECK(partition(quantized, soc).size() == 1);
  CHECK(outline(quantized) == "Convert Transpose Conv2d Transpose");
}

TEST_CASE("Passes leave no more than the work that is needed", "[optimizer]") {
  const auto [nodes, expected] = GENERATE(table<std::string, std::string>({
      {"f = Flatten(x) g = Gemm(f, matrix) n = BatchNormalization(g, gain, shift, mean, var) y = Relu(n)",
       "Reshape FullyConnected"},
      {"p = Pad(x, border) y = Conv(p, w)", "Transpose Conv2d Transpose"},
      {"a = Conv<pads = [1,1,1,1]>(x, w) b = Conv<pads = [1,1,1,1]>(a, w) s = Add(a, b) y = Relu(s)",
       "Transpose Conv2d Conv2d Transpose"},
      {"a = Conv(x, w) p = MaxPool<kernel_shape = [2,2]>(a) y = Conv(p, w)",
       "Transpose Conv2d MaxPool2d Conv2d Reshape"},
      {"s = Shape(x) r = Reshape(x, s) i = Identity(r) d = Dropout(i) unused = Exp(d) y = Tanh(d)", "Tanh"},
      {"a = Exp(x) b = Exp(x) y = Sub(a, b)", "Exp Sub"},
      {"m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) p = Pow(c, two) v = ReduceMean<axes = [-1]>(p) e = Add(v, half)"
       "d = Sqrt(e) n = Div(c, d) g = Mul(n, row) y = Add(g, row)",
       "Normalize"},
      {"g = Reshape(x, grouped) t = Transpose<perm = [0,2,1,3,4]>(g) y = Reshape(t, whole)", "Gather"},
  }));
  CHECK(outline(optimized(nodes)) == expected);
}

TEST_CASE("What only looks like a pattern is left alone", "[optimizer]") {
  const auto [nodes, kept] = GENERATE(table<std::string, std::string>({
      {"p = Pad(x, border, one) y = Conv(p, w)", "Pad"},
      {"c = Conv(x, w) r = Relu(c) y = Sub(r, c)", "Clip"},
      {"s = Sigmoid(x) y = Max(s, tiny)", "Clip"},
      {"s = Sigmoid(x) y = Add(s, tiny)", "Add"},
      {"s = Sigmoid(x) y = Mul(s, nearly_one)", "Mul"},
      {"a = Add(x, half) y = Clip(a, tiny, one)", "Add"},
      {"a = Add(x, half) y = Clip(a, zero, nearly_one)", "Add"},
      {"s = Sigmoid(x) m = Mul(x, s) y = Add(m, tiny)", "Add"},
      {"m = Mul(x, tenth) d = Sub(m, two) a = Abs(d) l = Less(a, tenth) y = Where(l, zero, x)", "Where"},
      {"m = Mul(x, tenth) z = LessOrEqual(x, zero) p = Where(z, six, x) l = Less(x, zero) y = Where(l, m, p)", "Where"},
      {"t = Tanh(x) s = Sigmoid(t) y = Mul(x, s)", "Sigmoid"},
  }));
  CHECK_CONTAINS(outline(optimized(nodes)), kept);
}

}  // namespace
}  // namespace omf::test
