#include "optimizer/partition.h"

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/placement.h"

namespace omf::test {
namespace {

class PartitionFixture {
 protected:
  /// One letter per partition.
  std::string devices(const std::vector<std::string>& cpu_patterns = {}) {
    place_by_rules(graph, soc, cpu_patterns);
    std::string letters;
    soc.cost.reset();
    for (const Partition& part : partition(graph, soc)) letters += part.device == Device::kNpu ? 'N' : 'C';
    return letters;
  }
  std::string reason(const std::string& name) const {
    return std::ranges::find(graph.nodes, name, &Node::name)->placement.reason;
  }

  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  Soc soc = load_soc("npu310");

  ValueId x = build.input("x", {DType::kFloat32, {1, 20, 20, 4}});
};

TEST_CASE_METHOD(PartitionFixture, "Parallel branches share their partitions", "[optimizer]") {
  for (int branch = 0; branch < 3; ++branch) {
    const ValueId first = build.named(cat("first", branch)).conv(x, 4);
    const ValueId sine = build.named(cat("sine", branch)).unary(UnaryKind::kSin, first);
    build.output(build.named(cat("second", branch)).conv(sine, 4));
  }
  CHECK(devices() == "NCN");
  CHECK(reason("sine1") == "npu310 has no Sin");
}

TEST_CASE_METHOD(PartitionFixture, "Each node on the CPU has its reason", "[optimizer]") {
  x = build.named("kept").conv(x, 4);
  x = build.named("pool").add(MaxPool2d{{{16}, {16}}}, {x});
  x = build.named("island").unary(UnaryKind::kTanh, x);
  build.output(build.named("head/conv").conv(x, 4));
  CHECK(devices({"head*"}) == "NC");
  CHECK(reason("pool") == "window area 256 is above the NPU's limit of 255");
  CHECK_CONTAINS(reason("island"), "too little work");
  CHECK(reason("head/conv") == "--cpu-nodes head*");
}

TEST_CASE_METHOD(PartitionFixture, "A user's profile is obeyed, and a mistyped one refused", "[optimizer]") {
  const TempFolder folder;
  const auto profile = [&](const std::string& operators) {
    return load_soc(
        folder.write("soc.json", R"({"name": "mine", "npu": {"float": "fp32", "operators": )" + operators + "}}"));
  };
  CHECK_REFUSED(profile(R"({"Conv2": {}})"), "did you mean 'Conv2d'");
  CHECK_REFUSED(profile(R"({"Conv2d": {"max_kernal": 3}})"), "did you mean 'max_kernel'");
  CHECK_REFUSED(profile(R"({"Conv2d": {"max_kernel": "3"}})"), "'Conv2d': 'max_kernel': type must be number");
  soc = profile(R"({"Conv2d": {"max_kernel": 3}})");
  x = build.named("narrow").conv(x, 4, 3);
  build.output(build.named("wide").conv(x, 4, 5));
  CHECK(devices() == "NC");
}

}  // namespace
}  // namespace omf::test
