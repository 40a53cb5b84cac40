#include <filesystem>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;

Floats run(Graph graph, const Floats& values) {
  optimize(graph);
  return run_graph(graph, {Tensor::of_floats(graph.input_types()[0].shape, values)}).front().to_floats();
}

Floats run(const std::string& text, const Floats& values, int opset = 17) {
  return run(import_model(onnx_model(text, opset)).graph, values);
}

TEST_CASE("Each opset keeps its own meaning", "[import]") {
  const std::string softmax = "(float[1,2,2] x) => (float[] y) { y = Softmax<axis = 1>(x) }";
  CHECK(run(softmax, {0, 0, 0, 0}, 12) == Floats{0.25, 0.25, 0.25, 0.25});
  CHECK(run(softmax, {0, 0, 0, 0}, 13) == Floats{0.5, 0.5, 0.5, 0.5});
  CHECK(run("(float[2] x) => (float[] y) { y = Clip<max = 1.0>(x) }", {0, 2}, 7) == Floats{0, 1});
  CHECK(run("(float[2,2] x) => (float[] y) <int64[1] a = {0}> { y = ReduceMax(x, a) }", {1, 4, 3, 2}, 18) ==
        Floats{3, 4});
  CHECK(run("(float[3] x) => (float[] y) { y, z = Split<num_outputs = 2>(x) }", {1, 2, 3}, 18) == Floats{1, 2});
  CHECK(run(R"((float[3] x) => (float[] y) <int64[2] p = {1, 1}> { y = Pad<mode = "wrap">(x, p) })", {1, 2, 3}, 19) ==
        Floats{3, 1, 2, 3, 1});
  CHECK(run(R"((float[1] x) => (float[] y) { y = Gelu<approximate = "tanh">(x) })", {1}, 20)[0] == Approx(0.841192));
  // The gain has one value per group in opset 18, and one per channel from 21 on.
  const auto grouped = [](const std::string& gain) {
    return "(float[1,2,1] x) => (float[] y) <float" + gain +
           "> { y = GroupNormalization<num_groups = 1, epsilon = 0.0>(x, g, g) }";
  };
  CHECK(run(grouped("[1] g = {2}"), {1, 3}, 18) == Floats{0, 4});
  CHECK(run(grouped("[2] g = {2, 5}"), {1, 3}, 21) == Floats{0, 10});
  CHECK(run(softmax, {0, 0, 0, 0}, 27) == Floats{0.5, 0.5, 0.5, 0.5});
  CHECK_REFUSED(run(softmax, {}, 28), "opset 28 is too new");
}

TEST_CASE("One error lists every node that cannot be converted", "[import]") {
  const std::string message = error_of([] {
    import_model(onnx_model(R"((float[1,2] x) => (float[] a, float[] b, float[] c, float[] d, float[] e) {
      a = Det(x)  b = Det(a)  c = vendor.Magic(x)  d = Relu<surprise = 1>(x)  e = RandomNormalLike(x) })"));
  });
  CHECK_CONTAINS(message, "5 nodes cannot be converted");
  CHECK_CONTAINS(message, "at 'Det:a', 'Det:b'");
  CHECK_CONTAINS(message, "custom operator of domain 'vendor'");
  CHECK_CONTAINS(message, "surprise");
  CHECK_CONTAINS(message, "export in evaluation mode");
}

TEST_CASE("Functions and known branches are inlined", "[import]") {
  CHECK(run(R"((float[2] x) => (float[] y) { t = local.Leak<slope = 0.5>(x)  y = local.Leak<slope = 0.25>(t) }
               <domain: "local", opset_import: ["" : 17]>
               Leak<slope>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) })",
            {-8, 8}) == Floats{-1, 8});
  const auto branch = [](const std::string& condition) {
    return "(float[1] x) => (float[] y) <int64 one = {1}> { " + condition +
           " y = If(c) <then_branch = t () => (float[] p) { p = Neg(x) }, else_branch = e () => (float[] q) { q = "
           "Det(x) }> }";
  };
  CHECK(run(branch("n = Size(x) c = Equal(n, one)"), {3}) == Floats{-3});
  CHECK_REFUSED(run(branch("c = Cast<to = 9>(x)"), {3}), "--set-input");
}

TEST_CASE("Overloads and default attributes of functions count, whatever the ONNX library knows", "[import]") {
  onnx::ModelProto model = onnx_model(R"((float[1] x) => (float[] y) { y = local.F(x) }
      <domain: "local", opset_import: ["" : 17]> F(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
      <domain: "local", opset_import: ["" : 17]> F(a) => (b) { b = Neg(a) })");
  const auto add_field = [](auto& message, int number, const std::string& value) {
    REQUIRE(message.MergeFromString(std::string{static_cast<char>(8 * number + 2), static_cast<char>(value.size())} +
                                    value));
  };
  onnx::AttributeProto slope;
  slope.set_name("slope");
  slope.set_type(onnx::AttributeProto::FLOAT);
  slope.set_f(0.5);
  add_field(*model.mutable_functions(0), 11, slope.SerializeAsString());
  add_field(*model.mutable_functions(0), 13, "leaky");
  add_field(*model.mutable_graph()->mutable_node(0), 8, "leaky");
  CHECK(run(import_model(model).graph, {-8}) == Floats{-4});
}

TEST_CASE("Open dimensions are bound at conversion", "[import]") {
  const onnx::ModelProto model =
      onnx_model("(float[N,2] a, float[N,W] b) => (float[] y) { y = Concat<axis = 1>(a, b) }");
  const Graph graph = import_model(model, {parse_input_shapes("b:3,4")}).graph;
  CHECK(graph.shape(graph.outputs[0].tensor) == Shape{3, 6});
  CHECK_REFUSED(import_model(model), "--input-shape \"b:N,W\"");
  CHECK_REFUSED(import_model(model, {{{"a", {1, 3}}}}), "the model declares [N,2]");
  CHECK(parse_input_shapes("in:0:1,2; b:3") == InputShapes{{"in:0", {1, 2}}, {"b", {3}}});
  CHECK_CONTAINS(import_model(onnx_model("(float[N] x) => (float[] y) { y = Neg(x) }")).notices.at(0), "using 1");
}

TEST_CASE("A dimension is bound by its name wherever it occurs, in sums too", "[import]") {
  onnx::ModelProto model =
      onnx_model("(float[N,past] a, float[N,sum] b) => (float[] y) { y = Concat<axis = 1>(a, b) }");
  auto& declared = *model.mutable_graph()->mutable_input(1)->mutable_type()->mutable_tensor_type()->mutable_shape();
  declared.mutable_dim(1)->set_dim_param("past + 1");
  const Graph graph = import_model(model, {.dimensions = {{"N", 2}, {"past", 5}}}).graph;
  CHECK(graph.shape(graph.outputs[0].tensor) == Shape{2, 11});
  CHECK_REFUSED(import_model(model), "--dim 'past=N'");
  CHECK_REFUSED(import_model(model, {.dimensions = {{"pats", 5}}}), "the model's dimensions are: N, past, past + 1");
  CHECK_REFUSED(import_model(model, {.shapes = {{"a", {1, 3}}}, .dimensions = {{"past", 5}}}), "--dim makes 'past' 5");
}

TEST_CASE("Sizes and ranges of dimensions are read", "[import]") {
  DimensionChoices choices;
  for (const char* text : {"a=1,2", "b=3,4", "c=0..7"}) parse_dimension(text, choices);
  CHECK(parse_input_shapes("in:0:1,32..64:8", &choices.ranged_axes) == InputShapes{{"in:0", {1, 64}}});
  CHECK(choices.as_text() == std::vector<std::string>{"a=[1,2]", "b=[3,4]", "c=0..7", "in:0:1:32..64:8"});
  CHECK(choices.combinations().size() == 4);
  CHECK_REFUSED(parse_dimension("c=1", choices), "twice");
  for (const char* text : {"d", "=1", "d=", "d=-1", "d=2,2", "d=4..4", "d=1..", "d=1..8:2", "d=1..8:0"})
    CHECK_REFUSED(parse_dimension(text, choices), "is not valid");
}

TEST_CASE("A dimension that an old exporter wrote as 0 can be given", "[import]") {
  const onnx::ModelProto model =
      onnx_model("(float[0,2] a, float[0,0] b) => (float[] y) { y = Concat<axis = 1>(a, b) }");
  const ImportedModel given = import_model(model, {.shapes = parse_input_shapes("b:3,4")});
  CHECK(given.graph.shape(given.graph.outputs[0].tensor) == Shape{3, 6});
  CHECK(given.notices.empty());
  CHECK_CONTAINS(import_model(model).notices.at(0), "which is empty; if 0 stands for an open dimension");
}

TEST_CASE("Cutting the graph drops what cannot be converted", "[import]") {
  const onnx::ModelProto model = onnx_model("(float[1] x) => (float[] y) { middle = Neg(x)  y = Det(middle) }");
  CHECK(run(import_model(model, {{}, {"middle"}}).graph, {2}) == Floats{-2});
  CHECK_REFUSED(import_model(model, {{}, {"midle"}}), "did you mean 'middle'");
}

TEST_CASE("FP16 ports keep their type, and double is narrowed with a notice", "[import]") {
  const Graph half = import_model(onnx_model("(float16[1] x) => (float16[1] y) { y = Add(x, x) }")).graph;
  const Tensor sum = run_graph(half, {Tensor::of_ints({1}, {3}, DType::kFloat16)}).front();
  CHECK(sum.type().dtype == DType::kFloat16);
  CHECK(sum.to_floats() == Floats{6});
  const ImportedModel wide =
      import_model(onnx_model("(double[1] x) => (double[1] y) <double c = {0.5}> { y = Add(x, c) }"));
  CHECK(run(wide.graph, {1}) == Floats{1.5});
  CHECK_CONTAINS(wide.notices.at(0), "narrowed");
}

TEST_CASE("A QDQ model keeps its scales and runs on the integer kernels", "[import]") {
  Graph graph = import_model(onnx_model(R"((float[1,2] x) => (float[] y)
      <float s = {0.5}, uint8 z = {10}, int8[2,2] w = {1, 2, -3, 4}, float[2] ws = {1, 0.25}> {
      q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear<axis = 1>(w, ws)
      m = MatMul(d, v)  r = QuantizeLinear(m, s, z)  y = DequantizeLinear(r, s, z) })"))
                    .graph;
  // The input rounds to [1, 3]; the product [-8, 3.5] then saturates at -5.
  CHECK(run(graph, {1.2F, 2.9F}) == Floats{-5, 3.5});
  optimize(graph);
  CHECK(std::ranges::count_if(graph.nodes, [&](const Node& node) { return graph.is_integer_layer(node); }) == 1);
}

TEST_CASE("A model with integer ports runs on integers from end to end", "[import]") {
  const bool is_signed = GENERATE(false, true);
  const std::string type = is_signed ? "int8" : "uint8";
  const int64_t zero = is_signed ? -100 : 28;
  Graph graph =
      import_model(onnx_model(cat("(", type, "[1,2] x) => (", type, "[1,3] y) <float s = {0.5}, ", type, " z = {", zero,
                                  R"(}, int8[2,3] w = {1, 2, 90, -3, 5, 90}, float ws = {0.25}> {
      d = DequantizeLinear(x, s, z)  v = DequantizeLinear(w, ws)  m = MatMul(d, v)  y = QuantizeLinear(m, s, z) })")))
          .graph;
  // The input is [6, 8] steps. The sums [-18, 52, 1260] are quarter steps: a tie that goes to even, 13, and too many.
  const Tensor input = Tensor::of_ints({1, 2}, {zero + 6, zero + 8}, is_signed ? DType::kInt8 : DType::kUint8);
  const Shape expected{zero - 4, zero + 13, is_signed ? 127 : 255};
  CHECK(run_graph(graph, {input}).front().to_ints() == expected);
  optimize(graph);
  CHECK(run_graph(graph, {input}).front().to_ints() == expected);
  CHECK(std::ranges::count_if(graph.nodes, [&](const Node& node) { return graph.is_integer_layer(node); }) == 1);
}

TEST_CASE("A float model that only dequantizes its pixels can still be quantized", "[import]") {
  const Graph graph =
      import_model(onnx_model(R"((uint8[1,2] x) => (float[] y) <float s = {0.5}, float[2,1] w = {1, 2}> {
      d = DequantizeLinear(x, s)  y = MatMul(d, w) })"))
          .graph;
  CHECK_FALSE(is_quantized(graph));
}

TEST_CASE("External data comes only from the model's folder or its cache", "[import]") {
  const TempFolder folder;
  const std::string data(Tensor::of_floats({2}, {7, 5}).bytes().view());
  const auto model_with = [&](const std::string& path, const std::string& location) {
    onnx::ModelProto model = onnx_model("(float[1] x) => (float[] y) { y = Add(x, w) }");
    add_initializer(model, "w", Tensor::of_floats({1}, {0}));
    onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
    tensor.clear_raw_data();
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : std::map<std::string, std::string>{{"location", location}, {"offset", "4"}}) {
      tensor.add_external_data()->set_key(key);
      tensor.mutable_external_data()->rbegin()->set_value(value);
    }
    return folder.write(path, model.SerializeAsString());
  };
  folder.write("model/weights.bin", data);
  CHECK(run(load_model(model_with("model/m.onnx", "weights.bin")).graph, {1}) == Floats{6});
  const std::vector<std::string> files{folder / "model/m.onnx", fs::canonical(folder / "model/weights.bin")};
  CHECK(load_model(files[0]).files == files);
  CHECK(model_files(files[0]) == files);
  CHECK_REFUSED(load_model(model_with("model/m.onnx", "absent.bin")), "is missing");

  const std::string outside = folder.write("outside.bin", data);
  fs::create_symlink(outside, folder / "model/link.bin");
  for (const std::string& location : std::vector<std::string>{outside, "../outside.bin", "link.bin"}) {
    CHECK_REFUSED(load_model(model_with("model/m.onnx", location)), "outside the model's folder");
  }

  fs::create_directory(folder / "snapshot");
  fs::create_symlink(model_with("blobs/1", "m.data"), folder / "snapshot/m.onnx");
  fs::create_symlink(folder.write("blobs/2", data), folder / "snapshot/m.data");
  CHECK(run(load_model(folder / "snapshot/m.onnx").graph, {1}) == Floats{6});
}

TEST_CASE("Another kind of file is recognized, with the way forward", "[import]") {
  const auto [name, content, advice] = GENERATE(table<std::string, std::string, std::string>({
      {"m.onnx", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"m.pt", "PK\x03\x04 archive/data.pkl", "torch.onnx.export"},
      {"m.tflite", "\x1C...TFL3....", "damaged or cut short"},
      {"m.om", "IMOD....", "start from its ONNX file"},
      {"m.onnx", "", "empty"},
      {"m.onnx", content_of(source_path("samples/fashion/model.onnx")).substr(0, 5000), "cut short"},
  }));
  const TempFolder folder;
  const std::string path = folder.write(name, content);
  CHECK_REFUSED(load_model(path), advice);
}

TEST_CASE("An output needs a name", "[import]") {
  onnx::ModelProto model = onnx_model("(float[1] x) => (float[1] y) { y = Relu(x) }");
  model.mutable_graph()->mutable_output(0)->clear_name();
  CHECK_REFUSED(import_model(model), "has no name");
}

TEST_CASE("The operator page is up to date", "[import]") {
  INFO("Remake it with: build/bin/omforge operators > docs/operators.md");
  CHECK((content_of(source_path("docs/operators.md")) == operator_page()));
}

}  // namespace
}  // namespace omf::test
