#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/fp16/guard.h"
#include "optimizer/legalize.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"

namespace omf::test {
namespace {

/// Splits x into the heads q, k and v [2, 2, 5, 4], and kt [2, 2, 4, 5]. `sees` [2, 1, 1, 5] is 0 or 1.
constexpr const char* kSplitHeads = R"(
  fq = MatMul(x, wq) fk = MatMul(x, wk) fv = MatMul(x, wv)
  rq = Reshape(fq, heads) rk = Reshape(fk, heads) rv = Reshape(fv, heads)
  q = Transpose<perm = [0, 2, 1, 3]>(rq) k = Transpose<perm = [0, 2, 1, 3]>(rk) v = Transpose<perm = [0, 2, 1, 3]>(rv)
  kt = Transpose<perm = [0, 1, 3, 2]>(k)
  rm = Reshape(mask, by_key) sees = Cast<to = 1>(rm) visible = Cast<to = 9>(rm) hidden = Not(visible) )";
/// Merges the heads of o.
constexpr const char* kMergeHeads = " t = Transpose<perm = [0, 2, 1, 3]>(o) m = Reshape(t, merged) y = MatMul(m, wo)";

Graph attention_model(const std::string& nodes) {
  onnx::ModelProto model = onnx_model(
      "(float[2,5,8] x, int64[2,5] mask) => (float[] y) <float zero = {0}, float one = {1}, float two = {2},"
      "float root = {0.70710678}, float bert = {-10000}, float lowest = {-3.4028234e38}, float few = {-3},"
      "int64[4] heads = {2,5,2,4}, int64[3] merged = {2,5,8}, int64[4] by_key = {2,1,1,5}, int64[4] square = {2,1,5,5},"
      "int64[3] flat = {4,5,4}, int64[3] flat_scores = {4,5,5}, int64[4] scores = {2,2,5,5}, int64[4] split = "
      "{2,2,5,4},"
      "int64[1] first = {0}, int64[1] second = {1}, int64[1] third = {2}, int64[5] repeated = {2,1,2,5,4}> {" +
          (kSplitHeads + nodes + kMergeHeads) + "}",
      23);
  Random random(1);
  for (const char* name : {"wq", "wk", "wv", "wo"}) add_initializer(model, name, random.floats({8, 8}, -0.5F, 0.5F));
  add_initializer(model, "relative", random.floats({2, 5, 5}));
  add_initializer(model, "endless", Tensor::of_floats({}, {-kInfinity}));
  add_initializer(model, "causal", tabulate({5, 5}, [](const Shape& at) { return at[1] > at[0] ? -kInfinity : 0; }));
  return import_model(model).graph;
}

/// The second sequence is all padding.
std::vector<Tensor> attention_inputs() {
  return {Random(2).floats({2, 5, 8}), Tensor::of_ints({2, 5}, {1, 1, 0, 1, 0, 0, 0, 0, 0, 0})};
}

const Node* attention_in(const Graph& graph) {
  const auto found =
      std::ranges::find_if(graph.nodes, [](const Node& node) { return node.as<Attention>() != nullptr; });
  return found == graph.nodes.end() ? nullptr : &*found;
}

struct Spelling {
  std::string name, nodes;
  bool has_mask, has_bias;
};

std::vector<Spelling> spellings() {
  const std::string weigh = " p = Softmax(b) o = MatMul(p, v)";
  const std::string bert_mask = " i = Sub(one, sees) a = Mul(i, ";
  return {
      {"no mask", "s = MatMul(q, kt) b = Div(s, two)" + weigh, false, false},
      {"the first BERT", "s = MatMul(q, kt) d = Div(s, two)" + bert_mask + "bert) b = Add(d, a)" + weigh, true, false},
      {"a later BERT", "s = MatMul(q, kt) d = Div(s, two)" + bert_mask + "lowest) b = Add(a, d)" + weigh, true, false},
      {"a masked fill", "d = Div(q, two) s = MatMul(d, kt) b = Where(hidden, lowest, s)" + weigh, true, false},
      {"a fill by a small value", "s = MatMul(q, kt) b = Where(visible, s, bert)" + weigh, true, false},
      {"SDPA by TorchScript",
       "e = Expand(sees, square) i = Sub(one, e) c = Cast<to = 9>(i) a = Where(c, lowest, i) sq = Mul(q, root) "
       "sk = Mul(kt, root) s = MatMul(sq, sk) b = Add(s, a)" +
           weigh,
       true, false},
      {"SDPA by torch.export",
       "a = Where(visible, zero, endless) sq = Mul(q, root) sk = Mul(kt, root) s = MatMul(sq, sk) b = Add(s, a) "
       "p = Softmax(b) n = IsNaN(p) g = Where(n, zero, p) o = MatMul(g, v)",
       true, false},
      {"heads in the batch",
       "bq = Reshape(q, flat) bk = Reshape(k, flat) bv = Reshape(v, flat) bt = Transpose<perm = [0, 2, 1]>(bk) "
       "s = MatMul(bq, bt) r = Reshape(s, scores) a = Add(r, causal) b = Reshape(a, flat_scores) p = Softmax(b) "
       "bo = MatMul(p, bv) o = Reshape(bo, split)",
       true, false},
      {"a relative bias", "s = MatMul(q, kt)" + bert_mask + "bert) both = Add(a, relative) b = Add(s, both)" + weigh,
       true, true},
      {"a mask that hides nothing", "s = MatMul(q, kt)" + bert_mask + "few) b = Add(s, a)" + weigh, false, true},
      {"Einsum",
       R"(s = Einsum<equation = "bhqd,bhkd->bhqk">(q, k) p = Softmax(s) )"
       R"(o = Einsum<equation = "bhqk,bhkd->bhqd">(p, v))",
       false, false},
      {"the operator of ONNX", "o = Attention<is_causal = 1>(q, k, v)", true, false},
      {"shared heads",
       "k1 = Slice(k, first, second, second) v1 = Slice(v, first, second, second) "
       "o = Attention<is_causal = 1>(q, k1, v1)",
       true, false},
      {"repeated heads",
       "k1 = Slice(k, first, second, second) k2 = Unsqueeze(k1, third) k3 = Expand(k2, repeated) k4 = Reshape(k3, "
       "split) "
       "k5 = Transpose<perm = [0, 1, 3, 2]>(k4) s = MatMul(q, k5) p = Softmax(s) o = MatMul(p, k4)",
       false, false},
  };
}

TEST_CASE("Attention becomes one operator however it is spelled, also for a query that sees no key", "[optimizer]") {
  for (const Spelling& spelling : spellings()) {
    INFO(spelling.name);
    Graph graph = attention_model(spelling.nodes);
    const Tensor before = run_graph(graph, attention_inputs()).front();
    optimize(graph);
    INFO(outline(graph));
    CHECK_CLOSE(run_graph(graph, attention_inputs()).front(), before, 1e-3);
    const Node* attention = attention_in(graph);
    REQUIRE(attention != nullptr);
    CHECK((attention->input(Attention::kMask) != kAbsent) == spelling.has_mask);
    CHECK((attention->input(Attention::kBias) != kAbsent) == spelling.has_bias);
    CHECK(outline(graph).find("MatMul") == std::string::npos);
    if (spelling.name.ends_with("ed heads")) {
      CHECK(graph.type(attention->inputs[Attention::kKey]).elements() == 40);
    } else {
      CHECK(outline(graph).find("Transpose") == std::string::npos);
    }
  }
}

TEST_CASE("What only resembles attention is left as it is", "[optimizer]") {
  const std::string nodes = GENERATE("s = MatMul(q, kt) p = Softmax<axis = 2>(s) o = MatMul(p, v)",
                                     "s = MatMul(q, kt) p = LogSoftmax(s) o = MatMul(p, v)",
                                     "s = MatMul(q, kt) c = Tanh(s) p = Softmax(c) o = MatMul(p, v)",
                                     "s = MatMul(q, kt) b = Where(hidden, few, s) p = Softmax(b) o = MatMul(p, v)",
                                     "s = MatMul(q, kt) b = Mul(s, sees) p = Softmax(b) o = MatMul(p, v)");
  Graph graph = attention_model(nodes);
  optimize(graph);
  CHECK(attention_in(graph) == nullptr);
}

TEST_CASE("On an FP16 NPU attention is one partition, with its mask prepared ahead of it", "[optimizer]") {
  Soc soc = load_soc(GENERATE("npu310", "nnrt"));
  soc.cost.reset();
  for (const Spelling& spelling : spellings()) {
    INFO(soc.name << ", " << spelling.name);
    Graph graph = attention_model(spelling.nodes);
    const Tensor before = run_graph(graph, attention_inputs()).front();
    optimize(graph);
    legalize(graph, soc);
    CHECK(attention_in(graph) == nullptr);
    CHECK_CLOSE(run_graph(graph, attention_inputs()).front(), before, 1e-3);

    place_by_rules(graph, soc, {});
    keep_off_fp16(graph, soc, {});
    const std::vector<Partition> partitions = partition(graph, soc);
    CHECK(std::ranges::count(partitions, Device::kNpu, &Partition::device) == 1);
    CHECK_CLOSE(run_graph(graph, attention_inputs(), partitions).front(), before, 0.01);
  }
}

}  // namespace
}  // namespace omf::test
