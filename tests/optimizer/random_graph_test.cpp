#include "helpers/random_graph.h"

#include "format/container.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/lower.h"
#include "optimizer/memory_plan.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

void check_same(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t output = 0; output < actual.size(); ++output) CHECK_CLOSE(actual[output], expected[output], tolerance);
}

TEST_CASE("Random graphs give the same outputs after each pass, and from a container", "[optimizer]") {
  const uint32_t seed = GENERATE(range(0U, 400U));
  Random random(seed);
  Graph graph = random_graph(random, 14);
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  std::vector<Tensor> before = run_graph(graph, inputs);
  for (const Pass& pass : optimization_passes()) {
    INFO("seed " << seed << ", " << pass.name << " on " << outline(graph));
    pass.run(graph);
    const std::vector<Tensor> after = run_graph(graph, inputs);
    check_same(after, before, 1e-4);
    before = after;
  }
  const Executable reopened(read_container(bytes_of(write_container({{lower(graph).program}}))).programs.front());
  check_same(Session(reopened, 2).infer(inputs), before, 0);
}

TEST_CASE("Random graphs give the same outputs however they are partitioned", "[optimizer]") {
  Random random(GENERATE(range(0U, 100U)));
  Graph graph = random_graph(random, 20);
  optimize(graph);
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const std::vector<Tensor> expected = run_graph(graph, inputs);

  Soc soc = load_soc("npu310");
  soc.half_precision = false;
  place_by_rules(graph, soc, {cat("step*", random.between(0, 9)), cat("step*", random.between(0, 9))});
  const std::vector<Partition> partitions = partition(graph, soc);
  for (const Partition& part : partitions) {
    for (size_t node = part.first; node < part.first + part.count; ++node) {
      CHECK(graph.nodes[node].placement.device == part.device);
    }
  }
  // Lowering validates that nothing is read before it is written, so the partitions have no cycle.
  check_same(run_graph(graph, inputs, partitions), expected, 0);
}

TEST_CASE("The arena is close to the most that is alive at once", "[optimizer]") {
  int64_t arena = 0;
  int64_t alive = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const Program program = lower(random_graph(random, 30)).program;
    CHECK(program.arena_bytes >= peak_live_bytes(program));
    arena += program.arena_bytes;
    alive += peak_live_bytes(program);
  }
  CHECK(arena <= alive + alive / 20);
}

}  // namespace
}  // namespace omf::test
