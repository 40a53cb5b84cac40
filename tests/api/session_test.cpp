#include <sched.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "api/fixture.h"
#include "helpers/allocations.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

TEST_CASE_METHOD(ApiFixture, "A run allocates nothing, from the first on", "[api]") {
  const SessionHandle session = session_of(load(), {0, 0, GENERATE(1, 2), 1, 0});
  const int64_t before = allocation_count();
  const omf_status set = omf_session_set_input(session.get(), 0, input.data(), input.size());
  const omf_status ran = omf_session_run(session.get(), 60'000'000);
  const int64_t after = allocation_count();
  CHECK((set == OMF_OK && ran == OMF_OK));
  CHECK(after == before);
  CHECK(output_of(session.get()) == expected);

  uint64_t nanoseconds = 0;
  REQUIRE_OK(omf_session_operation_time(session.get(), 2, &nanoseconds));
  CHECK(nanoseconds > 0);
}

TEST_CASE_METHOD(ApiFixture, "A stale input or result is refused", "[api]") {
  const SessionHandle session = session_of(load());
  CHECK_CONTAINS(output_of(session.get()), "no result");
  CHECK(omf_session_set_input(session.get(), 0, input.data(), input.size() - 1) == OMF_ERROR_ARGUMENT);
  REQUIRE_OK(omf_session_warm_up(session.get()));
  CHECK(infer(session.get()) == expected);
  CHECK(omf_session_run(session.get(), 0) == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "'image' is not set");
}

TEST_CASE_METHOD(ApiFixture, "Bound buffers are used in place", "[api]") {
  const SessionHandle session = session_of(load());
  const std::string padding(OMF_BUFFER_PADDING, '\xFF');
  std::string in = input + padding;
  std::string out = std::string(expected.size(), '\0') + padding;
  CHECK(omf_session_bind_input(session.get(), 0, in.data(), input.size()) == OMF_ERROR_ARGUMENT);
  REQUIRE_OK(omf_session_bind_input(session.get(), 0, in.data(), in.size()));
  REQUIRE_OK(omf_session_bind_output(session.get(), 0, out.data(), out.size()));
  for (int run = 0; run < 2; ++run) {
    REQUIRE_OK(omf_session_run(session.get(), 0));
    REQUIRE_OK(omf_session_warm_up(session.get()));
    CHECK(in == input + padding);
    CHECK(out == expected + padding);
  }
  REQUIRE_OK(omf_session_bind_input(session.get(), 0, nullptr, 0));
  CHECK(infer(session.get()) == expected);
}

TEST_CASE_METHOD(ApiFixture, "Outputs that share a tensor, or are an input, reach their own buffers", "[api]") {
  Program program = single_op_program(Unary{{UnaryKind::kNeg}}, {Tensor::of_floats({1}, {0})});
  program.outputs = {program.outputs[0], program.outputs[0], program.inputs[0]};
  const SessionHandle session = session_of(load(folder.write("m.omf", write_container({{program}}, keys))));
  std::array<std::array<float, 40>, 3> outputs{};
  for (size_t index = 0; index < 3; ++index)
    REQUIRE_OK(omf_session_bind_output(session.get(), index, &outputs[index], sizeof(outputs[0])));
  const float value = 2;
  REQUIRE_OK(omf_session_set_input(session.get(), 0, &value, sizeof(value)));
  REQUIRE_OK(omf_session_run(session.get(), 0));
  CHECK(std::array{outputs[0][0], outputs[1][0], outputs[2][0]} == std::array<float, 3>{-2, -2, 2});
}

TEST_CASE_METHOD(ApiFixture, "Each session carries its own state from run to run", "[api]") {
  const ModelHandle model = load(folder.write("m.omf", write_container(running_sum(), keys)));
  CHECK(omf_model_input(model.get(), 0, 1) == nullptr);
  const SessionHandle session = session_of(model);
  const auto add = [](const SessionHandle& to, float value) {
    REQUIRE_OK(omf_session_set_input(to.get(), 0, &value, sizeof(value)));
    const int64_t before = allocation_count();
    const omf_status ran = omf_session_run(to.get(), 0);
    const int64_t after = allocation_count();
    CHECK((ran == OMF_OK && after == before));
    std::memcpy(&value, output_of(to.get()).data(), sizeof(value));
    return value;
  };
  CHECK(add(session, 1) == 11);
  CHECK(add(session, 2) == 13);
  CHECK(add(session_of(model), 5) == 15);

  std::array<float, 40> bound{};
  REQUIRE_OK(omf_session_bind_output(session.get(), 0, bound.data(), sizeof(bound)));
  CHECK(add(session, 3) == 16);
  bound[0] = -1;  // The state is no part of the caller's buffer.
  CHECK(add(session, 4) == 20);

  REQUIRE_OK(omf_session_reset_state(session.get()));
  CHECK(add(session, 1) == 11);
}

TEST_CASE("A run that is stopped or only tried out leaves the state as it was", "[api]") {
  const Executable executable(running_sum().programs.front());
  Session session(executable);
  const std::vector<Tensor> one{Tensor::of_floats({1}, {1})};
  const auto write_input = [&] { std::memcpy(session.input(0), one[0].data<float>(), sizeof(float)); };
  session.infer(one);
  write_input();
  CHECK_REFUSED(session.run([](size_t) { fail("stopped"); }), "stopped");
  write_input();
  session.try_out();
  write_input();
  session.run();
  CHECK(session.outputs().front().to_floats() == std::vector<float>{12});
  CHECK(session.infer(one).front().to_floats() == std::vector<float>{11});  // A sample stands alone.
}

TEST_CASE("A state must keep its type, and start from a constant", "[api]") {
  Program program = running_sum().programs.front();
  State& state = program.states.front();
  if (GENERATE(true, false)) {
    state.initial = state.output;
  } else {
    const Tensor longer = Tensor::of_floats({2}, {0, 0});
    program.tensors[state.initial] = {longer.type(), longer};
  }
  CHECK_REFUSED(program.validate(), "invalid state");
}

TEST_CASE_METHOD(ApiFixture, "Limits on memory and cores hold for a session", "[api]") {
  options.memory_limit = 200'000;
  const ModelHandle model = load();
  omf_session* refused = nullptr;
  const omf_session_options many_threads{sizeof(omf_session_options), 0, 1000, 0, 0};
  CHECK(omf_session_create(model.get(), &many_threads, &refused) == OMF_ERROR_MEMORY);

  cpu_set_t before;
  cpu_set_t after;
  REQUIRE(sched_getaffinity(0, sizeof(before), &before) == 0);
  CHECK(infer(session_of(model, {0, 0, 2, 0, uint64_t{1} << (sched_getcpu() % 64)}).get()) == expected);
  REQUIRE(sched_getaffinity(0, sizeof(after), &after) == 0);
  CHECK(CPU_EQUAL(&before, &after));
}

TEST_CASE_METHOD(ApiFixture, "A session is usable after a deadline or a cancellation", "[api][concurrency]") {
  const SessionHandle session = session_of(load(), {0, 0, 2, 0, 0});
  const auto run_until = [&](omf_status wanted, uint64_t deadline_us) {
    omf_status status = OMF_OK;
    // A run can finish before it is stopped. The bound only keeps a broken stop from hanging the test.
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (status == OMF_OK && std::chrono::steady_clock::now() < give_up) {
      omf_session_set_input(session.get(), 0, input.data(), input.size());
      status = omf_session_run(session.get(), deadline_us);
    }
    CHECK(status == wanted);
    CHECK_CONTAINS(output_of(session.get()), "no result");
  };
  run_until(OMF_ERROR_DEADLINE, 1);
  CHECK(infer(session.get()) == expected);

  std::atomic<bool> done{false};
  std::thread canceller([&] {
    while (!done) omf_session_cancel(session.get());
  });
  run_until(OMF_ERROR_CANCELLED, 0);
  done = true;
  canceller.join();
  CHECK(infer(session.get()) == expected);
}

TEST_CASE_METHOD(ApiFixture, "Two threads on one session get errors, never a wrong result", "[api][concurrency]") {
  const SessionHandle session = session_of(load(), {0, 0, 2, 0, 0});
  std::atomic<int> other_errors{0};
  const auto hammer = [&] {
    for (int round = 0; round < 200; ++round) {
      const omf_status status = omf_session_warm_up(session.get());
      if (status != OMF_OK && status != OMF_ERROR_ARGUMENT) ++other_errors;
    }
  };
  std::thread second(hammer);
  hammer();
  second.join();
  CHECK(other_errors == 0);
  CHECK(infer(session.get()) == expected);
}

TEST_CASE_METHOD(ApiFixture, "Threads share one model, and load others meanwhile", "[api][concurrency]") {
  const ModelHandle shared = load();
  const std::string path = v1("model.omf");
  std::atomic<int> right{0};
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      const omf_session_options two_threads{sizeof(omf_session_options), 0, 2, 1, 0};
      omf_model* own = nullptr;
      omf_model_load(path.c_str(), &options, &own);
      for (const omf_model* model : {shared.get(), own}) {
        omf_session* session = nullptr;
        omf_session_create(model, &two_threads, &session);
        for (int run = 0; run < 20; ++run) right += infer(session) == expected ? 1 : 0;
        omf_session_release(session);
      }
      omf_model_release(own);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 160);
}

}  // namespace
}  // namespace omf::test
