#include "runtime-lite/session.h"

#include <array>
#include <atomic>
#include <thread>

#include "helpers/catch.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

Program convolution(Random& random) {
  const Window window{3, 1, 1, 1, 1};
  return single_op_program(Conv2d{{{}, window, window}},
                           {random.floats({1, 20, 20, 8}), random.floats({16, 3, 3, 8}), random.floats({16})}, {}, 1);
}

TEST_CASE("Sessions on several threads share one executable", "[session]") {
  Random random(1);
  const Executable executable(convolution(random));
  const std::vector<Tensor> inputs{random.floats({1, 20, 20, 8}), random.floats({1, 20, 20, 8}),
                                   random.floats({1, 20, 20, 8})};
  std::atomic<int> right{0};
  std::vector<std::thread> threads;
  threads.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    threads.emplace_back([&, expected = Session(executable).infer({input}).front()] {
      Session session(executable, 2);
      for (int run = 0; run < 10; ++run) right += mismatch(session.infer({input}).front(), expected, 0).empty() ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 30);
}

TEST_CASE("Inputs of another type are refused", "[session]") {
  Random random(1);
  const Executable executable(convolution(random));
  CHECK_REFUSED(Session(executable).infer({random.floats({1, 8, 20, 20})}), "must be float32[1,20,20,8]");
  CHECK_REFUSED(Session(executable).infer({}), "has 1 inputs");
}

/// A device that has no objections, and then throws when it is to compile.
class FailingBackend : public Backend {
 public:
  explicit FailingBackend(void (*failure)()) : failure_(failure) {}
  const char* name() const override { return "failing"; }
  bool runs_on_host() const override { return false; }
  std::vector<std::string> objections(const Partition& partition, const CompileContext& /*context*/) const override {
    return std::vector<std::string>(partition.count);
  }
  std::unique_ptr<CompiledPartition> compile(const Partition& /*partition*/,
                                             const CompileContext& /*context*/) const override {
    failure_();
    return nullptr;
  }

 private:
  void (*failure_)();
};

TEST_CASE("Backends are found by name", "[session]") {
  CHECK(find_backend("cpu").runs_on_host());
  CHECK_FALSE(find_backend("nnrt").runs_on_host());
  CHECK_REFUSED(find_backend("tpu"), "only cpu, simulated-npu, nnrt");
}

TEST_CASE("A broken invariant in a backend is not passed off as a fallback", "[session]") {
  Program program = single_op_program(Unary{}, {Tensor::of_floats({1}, {1})});
  program.partitions = {{Device::kNpu, 0, 1}};
  const FailingBackend broken([] { internal_error("a bug"); });
  CHECK_THROWS_AS(Executable(program, {nullptr, &broken}), InternalError);
}

TEST_CASE("An NPU partition rounds to FP16, unless its device fails", "[session]") {
  const std::vector<Tensor> operands{Tensor::of_floats({2}, {2048, 60000}), Tensor::of_floats({2}, {1, 60000})};
  Program program = single_op_program(Binary{}, operands);
  program.partitions = {{Device::kNpu, 0, 1, true}};
  const FailingBackend declines([] { fail("no room"); });
  const Executable simulated(program);
  const Executable on_cpu(program, {nullptr, &declines});
  CHECK(Session(simulated).infer(operands)[0].to_floats() == std::vector<float>{2048, kInfinity});
  CHECK(Session(on_cpu).infer(operands)[0].to_floats() == std::vector<float>{2049, 120000});
  CHECK(simulated.fallback_reason(0) == nullptr);
  CHECK_CONTAINS(on_cpu.fallback_reason(0), "no room");
}

TEST_CASE("The pool wakes after it has gone to sleep", "[session]") {
  ThreadPool pool(3);
  std::array<int, 3> calls{};
  for (int round = 0; round < 100; ++round) {
    if (round % 25 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    pool.run([&](int thread) { ++calls.at(thread); });
  }
  CHECK(calls == std::array<int, 3>{100, 100, 100});
}

}  // namespace
}  // namespace omf::test
