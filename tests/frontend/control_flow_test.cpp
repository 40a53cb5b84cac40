// Branches, loops, sequences and fixed inputs. The expected values are worked out from the operators' definitions.

#include "calibration/samples/npy.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

/// Doubles `x` until it reaches 20, in at most `trips` trips, and collects each value negated.
std::string doubling_loop(const std::string& trips) {
  return cat(R"((float x) => (float[] y, float[] z) <int64 n = {)", trips, R"(}, bool go = {1}, float most = {20}> {
      y, z = Loop(n, go, x) <body = b (int64 i, bool c, float s) => (bool d, float t, float u) {
        t = Add(s, s)  u = Neg(t)  d = Less(t, most) }> })");
}

bool has_bodies(const std::string& text) {
  const auto runs_bodies = [](const Node& node) { return !bodies_of(node.op).empty(); };
  return std::ranges::any_of(import_model(onnx_model(text)).graph.nodes, runs_bodies);
}

TEST_CASE("A small branch on a run-time condition computes both sides and selects", "[import]") {
  const auto branch = [](const std::string& otherwise) {
    return cat(R"((float[2] x, bool c) => (float[] y) { y = If(c) <then_branch = t () => (float[] p) { p = Neg(x) },
                  else_branch = e () => (float[] q) { q = )",
               otherwise, " }> }");
  };
  CHECK(failed_example(
            {{branch("Relu(x)"), {{-1, 2}, {1}}, {{1, -2}}}, {branch("Relu(x)"), {{-1, 2}, {0}}, {{0, 2}}}}) == "");

  const onnx::ModelProto unequal = onnx_model(branch("Concat<axis = 0>(x, x)"));
  CHECK_REFUSED(import_model(unequal), "either float32[2] or float32[4]; convert it once with --set-input c=true");
  CHECK(run_model(unequal, {{1, 2}}, {.fixed_inputs = {{"c", "false"}}}) == PortValues{{1, 2, 1, 2}});
}

TEST_CASE("Loops and scans are unrolled", "[import]") {
  CHECK(failed_example({
            {doubling_loop("6"), {{3}}, {{24}, {-6, -12, -24}}},
            {doubling_loop("2"), {{3}}, {{12}, {-6, -12}}},
            {R"((float[3] x) => (float[] y) <int64 n = {3}, bool go = {1}, float zero = {0}> {
                y = Loop(n, go, zero) <body = b (int64 i, bool c, float s) => (bool c, float t) {
                  e = Gather(x, i)  t = Sub(e, s) }> })",
             {{1, 10, 100}},
             {{91}}},
            {R"((float[1] a, float[1,3] x) => (float[] y, float[] z) {
                y, z = Scan(a, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                  body = b (float[1] s, float[1] e) => (float[1] t, float[1] t) { t = Add(s, e) }> })",
             {{1000}, {1, 10, 100}},
             {{1111}, {1100, 1110, 1111}}},
        }) == "");
}

TEST_CASE("A branch that could fail runs only if it is chosen", "[import]") {
  const std::string guarded = R"((float[3] x, int64 i) => (float[] y) <int64 n = {3}> { c = Less(i, n)
      y = If(c) <then_branch = t () => (float[] p) { p = Gather(x, i) },
                 else_branch = e () => (float[] q) { q = ReduceSum<keepdims = 0>(x) }> })";
  CHECK(has_bodies(guarded));
  CHECK(failed_example({{guarded, {{1, 2, 4}, {1}}, {{2}}}, {guarded, {{1, 2, 4}, {99}}, {{7}}}}) == "");
}

TEST_CASE("An input is fixed if the model can run with only one value of it", "[import]") {
  const auto by_rate = [](const std::string& otherwise) {
    return onnx_model(cat(R"((float[2] x, int64 rate) => (float[] y) <int64 high = {16000}, float[3] w = {1, 2, 3}> {
        c = Equal(rate, high)
        y = If(c) <then_branch = t () => (float[] p) { p = Neg(x) }, else_branch = e () => (float[] q) { q = )",
                          otherwise, " }> }"));
  };
  const ImportedModel forced = import_model(by_rate("Add(x, w)"));
  CHECK(forced.graph.inputs.size() == 1);
  CHECK_CONTAINS(forced.notices.back(), "only with rate=16000");
  CHECK(run_model(by_rate("Add(x, w)"), {{1, 2}}) == PortValues{{-1, -2}});
  // Another runtime could run this branch, so leaving it out is for the user to decide.
  CHECK_REFUSED(import_model(by_rate("RandomNormalLike(x)")), "--set-input rate=16000, or another value");
}

TEST_CASE("Long loops, and those that end by their data, run as bodies", "[import]") {
  const std::vector<OnnxExample> examples{
      {doubling_loop("5000"), {{3}}, {{24}, {-6, -12, -24}}},
      {doubling_loop(cat(INT64_MAX)), {{11}}, {{22}, {-22}}},
      // Fibonacci's pair, in which one value takes the other's place. The number of trips is an input.
      {R"((int64 n) => (float[] y, float[] z) <bool go = {1}, float zero = {0}, float one = {1}> {
          y, z = Loop(n, go, zero, one) <body = b (int64 i, bool c, float p, float q) => (bool c, float q, float r) {
            r = Add(p, q) }> })",
       {{10}},
       {{55}, {89}}},
      // As in greedy decoding, a list grows until its last element says stop.
      {R"((float[1] x) => (float[] y) <int64 n = {9223372036854775807}, bool go = {1}, float most = {20}> {
          y = Loop(n, go, x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) {
            m = ReduceSum(s)  t = Concat<axis = 0>(s, m)  d = Less(m, most) }> })",
       {{3}},
       {{3, 3, 6, 12, 24}}},
      // 0 + 1 + 2 + 3 trips of an inner loop, each of which adds x.
      {R"((int64 n, float x) => (float[] y) <bool go = {1}, float zero = {0}> {
          y = Loop(n, go, zero) <body = b (int64 i, bool c, float s) => (bool c, float t) {
            t = Loop(i, go, s) <body = e (int64 j, bool d, float u) => (bool d, float v) { v = Add(u, x) }> }> })",
       {{4}, {0.5}},
       {{3}}},
      {R"((float[2000] x) => (float[] y) <float zero = {0}> {
          y = Scan(zero, x) <num_scan_inputs = 1, body = b (float s, float e) => (float t) { t = Add(s, e) }> })",
       {std::vector<float>(2000, 0.25F)},
       {{500}}},
  };
  CHECK(failed_example(examples) == "");
  for (const OnnxExample& example : examples) {
    INFO(example.text);
    CHECK(has_bodies(example.text));
  }
}

TEST_CASE("A loop without a bound of its own gets that of --max-trips", "[import]") {
  const onnx::ModelProto model = onnx_model(doubling_loop(cat(INT64_MAX)));
  CHECK(run_model(model, {{3}}, {.max_trips = 3}).front() == std::vector<float>{24});
  CHECK_REFUSED(run_model(model, {{3}}, {.max_trips = 2}), "has not ended after 2 trips");
  CHECK_CONTAINS(import_model(model).notices.back(), "at most 4096 trips");
}

TEST_CASE("Sequences are resolved during import", "[import]") {
  CHECK(failed_example({{R"((float[3,2] x) => (float[] y, int64[] n) <int64 zero = {0}, int64 last = {-1}> {
                             rows = SplitToSequence<keepdims = 0>(x)  end = SequenceAt(rows, last)
                             fewer = SequenceErase(rows)  turned = SequenceInsert(fewer, end, zero)
                             y = ConcatFromSequence<axis = 1, new_axis = 1>(turned)  n = SequenceLength(fewer) })",
                         {{1, 2, 3, 4, 5, 6}},
                         {{5, 1, 3, 6, 2, 4}, {2}}}}) == "");
  CHECK(failed_example({{"(float[2,2] x, int64 i) => (float[] y) { s = SplitToSequence(x)  y = SequenceAt(s, i) }",
                         {{1, 2, 3, 4}, {-1}},
                         {{3, 4}}}}) == "");
  CHECK_REFUSED(import_model(onnx_model("(float[2] x) => (float[] y) { y = SequenceConstruct(x) }")),
                "is not a tensor");
  CHECK_REFUSED(import_model(onnx_model("(float[2] x) => (float[] y) { s = SequenceConstruct(x)  y = Neg(s) }")),
                "input 0 is a sequence");
}

TEST_CASE("An input can be fixed to numbers or to an array", "[import]") {
  const onnx::ModelProto model = onnx_model(
      "(float[2] x, float[N,2] k, int8 n) => (float[] y) { f = Cast<to = 1>(n)  p = Mul(x, k)  y = Add(p, f) }");
  const auto with = [&](const std::string& k, const std::string& n = "1") {
    return run_model(model, {{1, 2}}, {.fixed_inputs = {{"k", k}, {"n", n}}}).front();
  };
  const TempFolder folder;
  CHECK(with("0.5") == std::vector<float>{1.5, 2});
  CHECK(with("3,4", "-1") == std::vector<float>{2, 7});
  CHECK(with(folder.write("k.npy", to_npy(Tensor::of_floats({2, 2}, {1, 2, 3, 4})))) == std::vector<float>{2, 5, 4, 9});
  CHECK_REFUSED(with(folder.write("k3.npy", to_npy(Tensor::of_floats({1, 1}, {1})))), "declares 'k' as [N,2]");
  CHECK_REFUSED(with("1,2,3"), "give one number or all 2");
  CHECK_REFUSED(with("1", "200"), "not a value of type int8");
  CHECK_REFUSED(import_model(model, {.fixed_inputs = {{"q", "1"}}}), "--set-input names 'q'");
  FixedInputs fixed;
  CHECK_REFUSED(parse_fixed_input("k", fixed), "like sr=16000");
}

}  // namespace
}  // namespace omf::test
