// Files that releases wrote; see tests/data/README.md.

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
  CHECK(crypto::public_half(crypto::parse_signing_key(content_of(v1("sign.pem")))).bytes == keys.verify->bytes);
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

}  // namespace
}  // namespace omf::test
