#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

/// Optimizes ONNX nodes that turn x, of shape [1, 4, 6, 6], into y, and checks that the result stays the same.
Graph optimized(const std::string& nodes) {
  onnx::ModelProto model = onnx_model(
      "(float[1,4,6,6] x) => (float[] y) <float half = {0.5}, float one = {1}, float two = {2}, float three = {3},"
      "float six = {6}, float zero = {0}, float root2 = {1.4142135}, int64[8] border = {0,0,1,1,0,0,1,1},"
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
      {"d = Div(n, root2) e = Erf(d) a = Add(e, one) m = Mul(n, a) y = Mul(m, half)", UnaryKind::kGelu},
  }));
  const std::string layer = GENERATE("Conv", "ConvTranspose");
  const Graph graph =
      optimized("c = " + layer + "(x, w) n = BatchNormalization(c, gain, shift, mean, var) " + activation);
  REQUIRE(outline(graph) == "Transpose " + layer + "2d Transpose");
  CHECK(as_layer(graph.nodes[1].op)->activation.kind == kind);
  CHECK(graph.nodes[1].name == layer + ":c");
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
      {"t = Tanh(x) s = Sigmoid(t) y = Mul(x, s)", "Sigmoid"},
  }));
  CHECK_CONTAINS(outline(optimized(nodes)), kept);
}

}  // namespace
}  // namespace omf::test
