// Files that releases wrote; see tests/data/README.md.

#include <flatbuffers/flatbuffers.h>

#include "format/container.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

std::string v1(const char* name) { return source_path(cat("tests/data/v1/", name)); }

TEST_CASE("A container of version 1 opens whole, and gives the same bytes on every CPU", "[compatibility]") {
  const OpenKeys keys{crypto::parse_verify_key(content_of(v1("verify.pem"))),
                      parse_encryption_key(content_of(v1("encrypt.key")))};
  CHECK(crypto::public_half(crypto::parse_signing_key(content_of(v1("sign.pem")))).bytes ==
        keys.verify->keys.front().bytes);
  const Model model = open_container(v1("model.omf"), keys);
  CHECK(model.soc == "npu310");
  CHECK(model.class_names == std::vector<std::string>{"a", "b", "c", "d"});
  REQUIRE(model.preprocessing);
  CHECK(model.preprocessing->color == Color::kBgr);
  CHECK(model.preprocessing->mean == std::vector<float>{120, 125, 130});

  const Tensor input({DType::kFloat32, {1, 3, 8, 8}}, read_file(v1("input.bin")));
  const Tensor in_float({DType::kFloat32, {1, 4}}, read_file(v1("onnxruntime_output.bin")));
  const Tensor released(in_float.type(), read_file(v1("output.bin")));
  for (const simd::Routines* path : simd::available()) {
    INFO(path->name);
    const Executable executable(model.programs.front(), {path});
    const Tensor output = Session(executable, 2).infer({input}).front();
    CHECK_CLOSE(output, in_float, 0.03);
    CHECK_CLOSE(output, released, 0);
  }
}

TEST_CASE("Operators keep their attributes in every format version", "[compatibility]") {
  const uint32_t version = GENERATE(range(1U, kFormatVersion + 1));
  ContainerInfo info;
  const Model model = open_container(source_path(cat("tests/data/v", version, "/operators.omf")), {}, &info);
  CHECK(info.version == version);

  const Tensor input = Tensor::copy_of({DType::kFloat32, {1, 4, 6, 6}}, read_file(v1("input.bin")).data());
  const Executable executable(model.programs.front());
  std::vector<float> computed;
  for (const Tensor& output : Session(executable).infer({input})) {
    const std::vector<float> values = output.to_floats();
    computed.insert(computed.end(), values.begin(), values.end());
  }
  const Shape shape{static_cast<int64_t>(computed.size())};
  CHECK_CLOSE(Tensor::of_floats(shape, computed),
              Tensor({DType::kFloat32, shape}, read_file(v1("operators_output.bin"))));
}

TEST_CASE("A container of version 2 opens whole, with its task and head", "[compatibility]") {
  const OpenKeys keys{crypto::parse_verify_key(content_of(v1("verify.pem"))),
                      parse_encryption_key(content_of(v1("encrypt.key")))};
  const Model model = open_container(source_path("tests/data/v2/model.omf"), keys);
  CHECK(model.task == "classify");
  CHECK_CONTAINS(model.postprocess, "topk");
  REQUIRE(model.heads.size() == 1);

  // The best class is ONNX Runtime's, from the whole model and from the head alone.
  const Tensor scores({DType::kFloat32, {1, 4}}, read_file(v1("onnxruntime_output.bin")));
  const int64_t best = std::max_element(scores.data<float>(), scores.data<float>() + 4) - scores.data<float>();
  const auto best_class_by = [](const Program& program, const Tensor& input) {
    const auto classes = std::find_if(program.outputs.begin(), program.outputs.end(),
                                      [](const Port& port) { return port.name == "classes"; });
    const Executable executable(program);
    return Session(executable).infer({input}).at(classes - program.outputs.begin()).to_ints().front();
  };
  CHECK(best_class_by(model.programs.front(), Tensor({DType::kFloat32, {1, 3, 8, 8}}, read_file(v1("input.bin")))) ==
        best);
  CHECK(best_class_by(model.heads.front(), scores) == best);
}

TEST_CASE("An upgraded model is written in today's format, and loses nothing", "[compatibility]") {
  const Segments upgraded =
      serialize(open_container(v1("model.omf"), {std::nullopt, parse_encryption_key(content_of(v1("encrypt.key")))}));
  const Segments again = serialize(deserialize(upgraded));
  CHECK(again.graph.view() == upgraded.graph.view());
  CHECK(again.weights.view() == upgraded.weights.view());
}

TEST_CASE("A later format version is refused as too new", "[compatibility]") {
  constexpr size_t kVersionOffset = 8;
  std::string file = content_of(v1("operators.omf"));
  file[kVersionOffset] = kFormatVersion + 1;
  CHECK_REFUSED(read_container(bytes_of(file)), "the file is too new");
}

/// Writes a graph with one operation as a later release might. Fields go by their positions in model.fbs.
class LaterGraph {
 public:
  using Table = flatbuffers::Offset<void>;

  /// A table that sets one byte.
  Table table(flatbuffers::voffset_t field, uint8_t value) {
    const flatbuffers::uoffset_t start = out_.StartTable();
    out_.AddElement(flatbuffers::FieldIndexToOffset(field), value);
    return out_.EndTable(start);
  }

  Segments with_operator(uint8_t type, Table attributes) {
    const flatbuffers::uoffset_t start = out_.StartTable();
    out_.AddElement(flatbuffers::FieldIndexToOffset(0), type);
    out_.AddOffset(flatbuffers::FieldIndexToOffset(1), attributes);
    const Table operation = out_.EndTable(start);
    return with_root(table_with_list(0, table_with_list(1, operation)));
  }

  Segments with_root(Table model) {
    out_.Finish(model, "OMFG");
    return {Bytes::copy_of(out_.GetBufferPointer(), out_.GetSize()), {}};
  }

 private:
  Table table_with_list(flatbuffers::voffset_t field, Table item) {
    const auto list = out_.CreateVector(&item, 1);
    const flatbuffers::uoffset_t start = out_.StartTable();
    out_.AddOffset(flatbuffers::FieldIndexToOffset(field), list);
    return out_.EndTable(start);
  }

  flatbuffers::FlatBufferBuilder out_;
};

TEST_CASE("What a later release appends to the schema is refused, never ignored", "[compatibility]") {
  const auto cast = static_cast<uint8_t>(Op(Cast{}).index() + 1);
  LaterGraph later;
  SECTION("a field of the model") { CHECK_REFUSED(deserialize(later.with_root(later.table(50, 1))), "too new"); }
  SECTION("an operator") { CHECK_REFUSED(deserialize(later.with_operator(250, later.table(0, 0))), "too new"); }
  SECTION("an attribute") { CHECK_REFUSED(deserialize(later.with_operator(cast, later.table(1, 1))), "too new"); }
  SECTION("a value of an enum") {
    CHECK_REFUSED(deserialize(later.with_operator(cast, later.table(0, 99))), "too new");
  }
  SECTION("nothing") { CHECK_REFUSED(deserialize(later.with_operator(cast, later.table(0, 1))), "input 0 is missing"); }
}

}  // namespace
}  // namespace omf::test
