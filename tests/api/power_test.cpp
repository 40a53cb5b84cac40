#include "runtime-lite/power.h"

#include <ctime>
#include <filesystem>
#include <thread>

#include "api/fixture.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

TEST_CASE("Power modes choose threads and cores within what the session was given", "[session]") {
  const std::vector<int64_t> phone{380, 380, 380, 380, 870, 870, 870, 1024};
  const auto plan = [](PowerMode mode, const PowerPlan& created, const std::vector<int64_t>& capacities) {
    const PowerPlan found = plan_power(mode, created, capacities);
    return Shape{found.threads, static_cast<int64_t>(found.core_mask), found.spin_time.count() > 0};
  };
  CHECK(plan(PowerMode::kAsCreated, {6, 0x3F}, phone) == Shape{6, 0x3F, 1});
  CHECK(plan(PowerMode::kFastest, {6}, phone) == Shape{4, 0xF0, 1});
  CHECK(plan(PowerMode::kBalanced, {4}, phone) == Shape{2, 0xF0, 1});
  CHECK(plan(PowerMode::kSaving, {4}, phone) == Shape{2, 0x0F, 0});
  CHECK(plan(PowerMode::kLongestBattery, {4}, phone) == Shape{1, 0x0F, 0});
  CHECK(plan(PowerMode::kLongestBattery, {4, 0xF0}, phone) == Shape{1, 0x70, 0});
  CHECK(plan(PowerMode::kFastest, {4}, {1, 1, 0, 1}) == Shape{4, 0, 1});
}

int64_t thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

TEST_CASE_METHOD(ApiFixture, "The power mode changes between runs, and the answer does not", "[api][concurrency]") {
  const SessionHandle session = session_of(load(), {0, 0, 4});
  const std::string answer = infer(session.get());
  const int64_t with_four = thread_count();
  for (const omf_power_mode mode :
       {OMF_POWER_FASTEST, OMF_POWER_BALANCED, OMF_POWER_SAVING, OMF_POWER_LONGEST_BATTERY}) {
    REQUIRE_OK(omf_session_set_power_mode(session.get(), mode));
    CHECK(infer(session.get()) == answer);
  }
  // The system lists a thread for a moment after it has been joined.
  for (int wait = 0; wait < 5000 && thread_count() > with_four - 3; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  CHECK(thread_count() <= with_four - 3);
  CHECK(omf_session_set_power_mode(session.get(), static_cast<omf_power_mode>(7)) == OMF_ERROR_ARGUMENT);
}

TEST_CASE_METHOD(ApiFixture, "An idle session uses no CPU", "[api]") {
  const SessionHandle session = session_of(load(), {0, 0, 3});
  infer(session.get());
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 50);
}

TEST_CASE_METHOD(ApiFixture, "A session switches precision, and keeps its state", "[api]") {
  const ModelHandle model = load(folder.write("two.omf", write_container(sum_in_two_precisions(), keys)));
  CHECK(omf_model_precision(model.get(), 1) == std::string("subtracts"));
  CHECK(omf_model_precision(model.get(), 2) == nullptr);
  const SessionHandle session = session_of(model, {0, 0, 1, 1});
  const auto step = [&](float value) {
    REQUIRE_OK(omf_session_set_input(session.get(), 0, &value, sizeof(value)));
    REQUIRE_OK(omf_session_run(session.get(), 0));
    std::memcpy(&value, output_of(session.get()).data(), sizeof(value));
    return value;
  };
  CHECK(step(1) == 11);
  REQUIRE_OK(omf_session_set_precision(session.get(), "subtracts"));
  CHECK(omf_session_operation(session.get(), 0)->type == std::string("Sub"));
  CHECK(step(20) == 9);
  CHECK(omf_session_set_precision(session.get(), "int8") == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "only adds, subtracts");
  REQUIRE_OK(omf_session_set_power_mode(session.get(), OMF_POWER_SAVING));
  CHECK(step(10) == 1);
}

TEST_CASE("Precisions must have the same ports", "[container]") {
  Model model = sum_in_two_precisions();
  const Tensor pair = Tensor::of_floats({2}, {1, 2});
  model.alternatives[0].programs = {single_op_program(Unary{}, {pair})};
  CHECK_REFUSED(model.validate(), "other inputs, outputs or state");
}

TEST_CASE_METHOD(ApiFixture, "A session reports its times, and nothing of its data", "[api]") {
  options.backend = OMF_BACKEND_AUTO;
  const SessionHandle session = session_of(load());
  for (int run = 0; run < 5; ++run) infer(session.get());
  REQUIRE_OK(omf_session_warm_up(session.get()));
  omf_session_stats stats = OMF_INIT(omf_session_stats);
  REQUIRE_OK(omf_session_get_stats(session.get(), &stats));
  CHECK((stats.runs == 5 && stats.failed_runs == 0));
  CHECK((stats.load_us > 0 && stats.first_run_us > 0 && stats.p50_us > 0 && stats.p50_us <= stats.p95_us));
  CHECK((stats.model_bytes > 0 && stats.peak_process_bytes > stats.model_bytes));
  CHECK(stats.fallback_operations > 0);  // This machine has no NPU.
  CHECK(omf_session_backend_share(session.get(), "cpu") == 1);
}

}  // namespace
}  // namespace omf::test
