// The installed package, used from outside the checkout by the C sample and by Node.js.

#include <filesystem>
#include <sstream>

#include "api/fixture.h"
#include "calibration/samples/image.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

std::string output_of(const Words& command, const std::string& prelude = "") {
  const Outcome outcome = spawn(command, prelude);
  INFO(outcome.out << outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

TEST_CASE("Configuring the runtime alone makes no symbolic link, which Windows would refuse", "[package]") {
  const TempFolder folder;
  output_of({CMAKE_COMMAND, "-S", source_path(""), "-B", folder.path(), "-DOMFORGE_TOOLS=OFF", "-DOMFORGE_TESTS=OFF"});
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.is_symlink()) FAIL(entry.path());
  }
}

class PackageFixture {
 protected:
  PackageFixture() {
    output_of({CMAKE_COMMAND, "--install", OMFORGE_BUILD_DIR, "--prefix", folder / "usr"});
    const std::string command = folder / "usr/bin/omforge";
    output_of({command, "keygen", "--output-dir", folder.path()});
    output_of({command, "convert", source_path("samples/fashion/model.onnx"), "--quant=int8", "-o",
               folder / "model.omf", "--sign-key", folder / "sign.pem", "--encrypt-key", folder / "encrypt.key"});
    const std::string picture = source_path("samples/fashion/eval/bag/0018.png");
    answer = output_of({command, "run", folder / "model.omf", "--data", picture, "--decrypt-key",
                        folder / "encrypt.key", "--output-dir", folder.path()});

    std::string rgba;
    const std::vector<uint8_t> gray = decode_image(read_file(picture)).pixels;
    for (const uint8_t level : gray) rgba += std::string(3, static_cast<char>(level)) + '\xFF';
    folder.write("frame.rgba", rgba);
    folder.write("frame.nv21", std::string(gray.begin(), gray.end()) + std::string(gray.size() / 2, '\x80'));
  }

  void check_classifier(const std::string& program) const {
    for (const char* format : {"rgba", "nv21"}) {
      std::string best = output_of({program, folder / "model.omf", folder / "verify.pem", folder / "encrypt.key",
                                    folder / cat("frame.", format), format, "28", "28"});
      best.back() = ',';
      CHECK_CONTAINS(answer, "logits: " + best);
    }
  }

  TempFolder folder;
  std::string libraries = folder / "usr/" OMFORGE_LIBRARY_DIR, answer;
};

TEST_CASE_METHOD(PackageFixture, "The C sample builds against the package, and answers as `run` does", "[package]") {
  std::filesystem::copy(source_path("samples/c"), folder / "app");
  output_of({CMAKE_COMMAND, "-GNinja", "-S", folder / "app", "-B", folder / "build",
             "-DCMAKE_PREFIX_PATH=" + folder / "usr"});
  output_of({CMAKE_COMMAND, "--build", folder / "build"});
  check_classifier(folder / "build/classify");

  std::istringstream symbols(
      output_of({"nm", "-D", "--defined-only", "--format=just-symbols", libraries + "/libomforge_runtime.so"}));
  for (std::string symbol; symbols >> symbol;) CHECK(symbol.starts_with("omf_"));
  output_of({"strip", libraries + "/libomforge_runtime.so"});
  CHECK(std::filesystem::file_size(libraries + "/libomforge_runtime.so") <= 1'500'000);

  std::filesystem::remove(libraries + "/libomforge_runtime.so");
  output_of({"sh", "-c",
             "cc -std=c99 -pedantic -Wall -Wextra -Werror app/classify.c $(pkg-config --static --cflags --libs "
             "omforge-runtime)"},
            cat("cd '", folder.path(), "'; export PKG_CONFIG_PATH='", libraries, "/pkgconfig'"));
  check_classifier(folder / "a.out");
}

TEST_CASE_METHOD(PackageFixture, "The Node-API binding answers as `run` does", "[node][.]") {
  const char* node = std::getenv("NODE");
  REQUIRE(node != nullptr);
  folder.write("running_sum.omf", write_container(running_sum(), {}));
  folder.write("negated_sound.omf", write_container(negated_sound({4}, {8000, 3}), {}));
  folder.write("any_length.omf", write_container(negated_at_any_length({1, 6}), {}));
  folder.write("two_precisions.omf", write_container(sum_in_two_precisions(), {}));
  for (const char* script : {"tests/api/binding_test.js", "tests/api/app_binding_test.js"})
    CHECK_CONTAINS(output_of({node, source_path(script), libraries + "/omforge/omforge.node", folder.path()}),
                   "fail 0");
}

}  // namespace
}  // namespace omf::test
