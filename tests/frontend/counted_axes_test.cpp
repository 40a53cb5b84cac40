// Results whose length depends on the data. The expected values are worked out from the operators' definitions.

#include "format/container.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

/// A model in which `g` holds the positive elements of `x`, and `t` their coordinates.
std::string after_selection(const std::string& nodes) {
  return cat(R"((float[2,3] x) => (float[] y)
      <float zero = {0}, int64 last = {-1}, int64[1] c0 = {0}, int64[1] c1 = {1}, int64[1] c2 = {2}, int64[1] c5 = {5},
       int64[1] back = {-1}> {
      m = Greater(x, zero)  n = NonZero(m)  t = Transpose(n)  g = GatherND(x, t) )",
             nodes, " }");
}

TEST_CASE("Operators see only the valid part of a counted axis", "[import]") {
  const auto [nodes, of_three, of_one] = GENERATE(table<std::string, std::vector<float>, std::vector<float>>({
      {"y = Cast<to = 1>(t)", {0, 1, 1, 0, 1, 2}, {1, 1}},
      {"y = Neg(g)", {-4, -9, -2}, {-7}},
      {"y = ReduceMean(g)", {5}, {7}},
      {"y = ReduceMin(g)", {2}, {7}},
      {"y = Gather(g, last)", {2}, {7}},
      {"y = Slice(g, c0, c2)", {4, 9}, {7}},
      {"y = Slice(g, c1, back)", {9}, {}},
      {"y = Concat<axis = 0>(g, g)", {4, 9, 2, 4, 9, 2}, {7, 7}},
      {"s = Shape(t)  y = Cast<to = 1>(s)", {3, 2}, {1, 2}},
      {"s = Shape(g)  k = Min(s, c2)  y, i = TopK<largest = 0>(g, k)", {2, 4}, {7}},
      {"s = Shape(g)  d = Sub(c5, s)  p = Concat<axis = 0>(c0, d)  y = Pad(g, p)", {4, 9, 2, 0, 0}, {7, 0, 0, 0, 0}},
      {"s = Shape(g)  d = Sub(c5, s)  z = ConstantOfShape(d)  y = Concat<axis = 0>(z, g)",
       {0, 0, 4, 9, 2},
       {0, 0, 0, 0, 7}},
      {"r = Reshape(t, back)  y = Cast<to = 1>(r)", {0, 1, 1, 0, 1, 2}, {1, 1}},
      {"r = Reshape(n, back)  y = Cast<to = 1>(r)", {0, 1, 1, 1, 0, 2}, {1, 1}},
      {"s = Concat<axis = 0>(c2, back)  r = Reshape(t, s)  u = Transpose(r)  y = Cast<to = 1>(u)",
       {0, 0, 1, 1, 1, 2},
       {1, 1}},
      {"l = Log(g)  y = Softmax(l)", {4 / 15.0F, 9 / 15.0F, 2 / 15.0F}, {1}},
      {"y = CumSum<reverse = 1>(g, last)", {15, 11, 2}, {7}},
      {"f = Cast<to = 1>(t)  y = MatMul(f, x)", {9, -5, 2, -1, 4, -3, 17, -6, 1}, {-5, 5, -9}},
      {"y = MatMul(g, g)", {101}, {49}},
      {"e = Neg(c5)  y = Slice(g, back, e, c0, back)", {2, 9, 4}, {7}},
      {"y = Slice(g, c0, c5, c0, c2)", {4, 2}, {7}},
      {"a = Concat<axis = 0>(c0, c2)  p = Pad(g, a)  y = Slice(p, c0, c2)", {4, 9}, {7, 0}},
      {"s = Shape(g)  r = Sub(s, c1)  z = Concat<axis = 0>(c1, r)  w, y = Split(g, z)", {9, 2}, {}},
      {"d = Concat<axis = 0>(g, g)  v, a, b, c = Unique(d)  f = Cast<to = 1>(c)  y = Mul(v, f)", {4, 8, 18}, {14}},
      {"r = Gather(n, last)  e = Gather(x, last)  y = ScatterElements<reduction = \"add\">(e, r, g)",
       {18, -1, 4},
       {-4, 14, -6}},
      {"e = Neg(g)  y = ScatterND(x, t, e)", {-1, -4, -3, -9, -5, -2}, {-1, -2, -3, -4, -7, -6}},
  }));
  CHECK(failed_example({{after_selection(nodes), {{-1, 4, -3, 9, -5, 2}}, {of_three}},
                        {after_selection(nodes), {{-1, -2, -3, -4, 7, -6}}, {of_one}}}) == "");
}

TEST_CASE("What would mix valid and spare elements is refused", "[import]") {
  CHECK_REFUSED(import_model(onnx_model(after_selection("y = Hardmax(g)"))), "depends on the data");
  CHECK_REFUSED(import_model(onnx_model(after_selection("e = Slice(g, c1, c2)  y = Sub(g, e)"))),
                "depends on the data");
}

TEST_CASE("An output can be counted on any axis", "[import]") {
  const Graph graph = import_model(onnx_model(after_selection("y = Cast<to = 1>(n)"))).graph;
  const Executable reopened(read_container(bytes_of(write_container({{lower(graph).program}}))).programs.front());
  Session session(reopened);
  const auto coordinates = [&](const std::vector<float>& x) {
    return session.infer({Tensor::of_floats({2, 3}, x)})[0];
  };
  CHECK_CLOSE(coordinates({-1, 4, -3, 9, -5, 2}), Tensor::of_floats({2, 3}, {0, 1, 1, 1, 0, 2}));
  CHECK(coordinates({0, 0, 0, 0, 0, 0}).shape() == Shape{2, 0});
}

TEST_CASE("Compress, Unique and slices from a run-time start", "[import]") {
  CHECK(failed_example({
            {"(float[3,2] x, bool[3] k) => (float[] y) { y = Compress<axis = 0>(x, k) }",
             {{1, 2, 3, 4, 5, 6}, {0, 1, 1}},
             {{3, 4, 5, 6}}},
            {"(float[6] x) => (float[] y, int64[] a, int64[] b, int64[] c) { y, a, b, c = Unique<sorted = 0>(x) }",
             {{2, 1, 1, 3, 4, 3}},
             {{2, 1, 3, 4}, {0, 1, 3, 4}, {0, 1, 1, 2, 3, 2}, {1, 2, 2, 1}}},
            {"(float[3,2] x) => (float[] y, int64[] a, int64[] b, int64[] c) { y, a, b, c = Unique<axis = 0>(x) }",
             {{2, 1, 1, 3, 2, 1}},
             {{1, 3, 2, 1}, {1, 0}, {1, 0, 1}, {1, 2}}},
            {"(float[5] x, int64[1] s) => (float[] y) <int64[1] two = {2}> { e = Add(s, two)  p = Slice(x, s, e)  y = "
             "Softmax(p) }",
             {{1, 2, 7, 7, 5}, {2}},
             {{0.5, 0.5}}},
            {"(float[5] x, int64[1] s, int64[1] e) => (float[] y) { y = Slice(x, s, e) }",
             {{1, 2, 3, 4, 5}, {-3}, {99}},
             {{3, 4, 5}}},
        }) == "");
}

TEST_CASE("Suppression ignores the spare boxes of a selection", "[import]") {
  // The first box is masked out. Spare rows copy it, and it would suppress the second.
  CHECK(failed_example({{R"((float[1,3,4] b, float[1,1,3] s, bool[3] k) => (int64[] y)
                             <int64[1] most = {9}, float[1] iou = {0.5}> {
                             boxes = Compress<axis = 1>(b, k)  scores = Compress<axis = 2>(s, k)
                             y = NonMaxSuppression(boxes, scores, most, iou) })",
                         {{0, 0, 1, 1, 0, 0, 1, 1, 5, 5, 6, 6}, {0.9F, 0.5F, 0.7F}, {0, 1, 1}},
                         {{0, 0, 1, 0, 0, 0}}}}) == "");
}

}  // namespace
}  // namespace omf::test
