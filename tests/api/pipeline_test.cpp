#include <omforge/pipeline.h>
#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "api/fixture.h"

namespace omf::test {
namespace {

/// A model that gives back its one gray pixel, and a camera whose frame number n has that level.
class PipelineFixture : protected ApiFixture {
 public:
  struct Seen {
    int64_t time;
    float level;
    omf_status status;
  };

  PipelineFixture() {
    const Program program = single_op_program(Unary{}, {Tensor::zeros({DType::kFloat32, {1, 1, 1, 1}})});
    session = session_of(load(folder.write("m.omf", write_container({{program}, Preprocessing{Color::kGray}}, keys))));
    for (size_t level = 0; level < levels.size(); ++level) levels[level] = static_cast<uint8_t>(level);
    how.context = this;
    how.on_result = [](const omf_pipeline_result* result, void* self) { of(self).receive(*result); };
    how.release_frame = [](void* /*token*/, void* self) { of(self).change([&] { ++of(self).released; }); };
  }

  ~PipelineFixture() {
    change([&] { is_held = false; });
    omf_pipeline_release(pipeline);
  }

  static PipelineFixture& of(void* self) { return *static_cast<PipelineFixture*>(self); }

  template <class Change>
  void change(Change make) {
    const std::lock_guard<std::mutex> lock(mutex);
    make();
    changed.notify_all();
  }

  template <class Condition>
  void wait_until(Condition condition) {
    std::unique_lock<std::mutex> lock(mutex);
    changed.wait(lock, condition);
  }

  void receive(const omf_pipeline_result& result) {
    float level = -1;
    if (result.status == OMF_OK) std::memcpy(&level, output_of(result.session).data(), sizeof(level));
    change([&] { seen.push_back({result.time, level, result.status}); });
    wait_until([&] { return !is_held; });
  }

  omf_status submit(omf_pipeline* to, int64_t number, int32_t width = 1) {
    const omf_frame frame{sizeof(frame), &levels.at(number), 1, OMF_PIXELS_GRAY, width, 1};
    return omf_pipeline_submit(to, &frame, number, nullptr);
  }

  omf_pipeline_stats stats() {
    omf_pipeline_stats found = OMF_INIT(omf_pipeline_stats);
    REQUIRE_OK(omf_pipeline_get_stats(pipeline, &found));
    return found;
  }

  SessionHandle session{nullptr, omf_session_release};
  omf_pipeline_options how{sizeof(how)};
  omf_pipeline* pipeline = nullptr;
  std::array<uint8_t, 256> levels{};
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Seen> seen;
  int released = 0, captured = 0;
  bool is_held = false;
};

TEST_CASE_METHOD(PipelineFixture, "While inference stalls, frames are dropped and the newest wins",
                 "[api][concurrency]") {
  is_held = true;
  REQUIRE_OK(omf_pipeline_create(session.get(), &how, &pipeline));
  REQUIRE_OK(submit(pipeline, 1));
  wait_until([&] { return seen.size() == 1; });
  for (int number = 2; number <= 50; ++number) REQUIRE_OK(submit(pipeline, number));
  wait_until([&] { return released == 48; });
  CHECK(stats().busy_us[OMF_STAGE_INFERENCE] > 0);

  CHECK(omf_pipeline_stop(pipeline, 200'000) == OMF_ERROR_DEADLINE);
  CHECK_CONTAINS(omf_last_error(), "inference has stalled");
  CHECK(submit(pipeline, 51) == OMF_ERROR_ARGUMENT);
  change([&] { is_held = false; });
  REQUIRE_OK(omf_pipeline_stop(pipeline, 0));
  REQUIRE(seen.size() == 2);
  CHECK((seen[1].time == 50 && seen[1].level == 50));
  CHECK((stats().submitted == 50 && stats().completed == 2 && stats().dropped == 48 && released == 50));
}

TEST_CASE_METHOD(PipelineFixture, "Each result has its own frame's time, while the power mode changes",
                 "[api][concurrency]") {
  static std::atomic<int> capture_core{-1};
  const int core = sched_getcpu();
  how.capture_cores = how.preprocess_cores = core < 64 ? uint64_t{1} << core : 0;
  how.capture = [](omf_pipeline* to, void* self) {
    PipelineFixture& camera = of(self);
    capture_core = sched_getcpu();
    camera.submit(to, camera.captured);
    camera.change([&] { ++camera.captured; });
    std::this_thread::sleep_for(std::chrono::microseconds(20));
    return camera.captured < 256 ? 1 : 0;
  };
  REQUIRE_OK(omf_pipeline_create(session.get(), &how, &pipeline));
  for (int round = 0; round < 10; ++round) {
    omf_status status = OMF_ERROR_INTERNAL;
    const auto save_power = [](omf_session* borrowed, void* result) {
      *static_cast<omf_status*>(result) = omf_session_set_power_mode(borrowed, OMF_POWER_SAVING);
    };
    REQUIRE_OK(omf_pipeline_borrow(pipeline, save_power, &status));
    CHECK(status == OMF_OK);
  }
  wait_until([&] { return captured == 256; });
  REQUIRE_OK(omf_pipeline_stop(pipeline, 0));

  CHECK((capture_core == core || core >= 64));
  CHECK(seen.back().time == 255);
  int64_t earlier = -1;
  for (const Seen& result : seen)
    CHECK((result.level == result.time && std::exchange(earlier, result.time) < result.time));
  CHECK((stats().completed == seen.size() && stats().completed + stats().dropped == 256 && released == 256));
}

TEST_CASE_METHOD(PipelineFixture, "A camera that stalls is named", "[api][concurrency]") {
  is_held = true;
  how.capture = [](omf_pipeline* /*to*/, void* self) {
    of(self).change([&] { ++of(self).captured; });
    of(self).wait_until([&] { return !of(self).is_held; });
    return 1;
  };
  REQUIRE_OK(omf_pipeline_create(session.get(), &how, &pipeline));
  wait_until([&] { return captured == 1; });
  CHECK(omf_pipeline_stop(pipeline, 1000) == OMF_ERROR_DEADLINE);
  CHECK_CONTAINS(omf_last_error(), "capture has stalled");
}

TEST_CASE_METHOD(PipelineFixture, "A frame of the wrong size is refused, and the pipeline goes on",
                 "[api][concurrency]") {
  REQUIRE_OK(omf_pipeline_create(session.get(), &how, &pipeline));
  CHECK(submit(pipeline, 1, 2) == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "needs 2 bytes");
  REQUIRE_OK(submit(pipeline, 9));
  REQUIRE_OK(omf_pipeline_stop(pipeline, 0));
  CHECK((seen.size() == 1 && seen[0].level == 9 && released == 1));
}

TEST_CASE_METHOD(PipelineFixture, "A run that fails is a result too", "[api][concurrency]") {
  Program program =
      single_op_program(Gather{}, {Tensor::zeros({DType::kFloat32, {1, 1, 1, 1}}), Tensor::of_ints({1}, {5})}, {}, 1);
  session = session_of(load(folder.write("bad.omf", write_container({{program}, Preprocessing{Color::kGray}}, keys))));
  REQUIRE_OK(omf_pipeline_create(session.get(), &how, &pipeline));
  REQUIRE_OK(submit(pipeline, 3));
  REQUIRE_OK(omf_pipeline_stop(pipeline, 0));
  CHECK((seen.size() == 1 && seen[0].status == OMF_ERROR_INPUT && stats().failed == 1 && released == 1));
}

TEST_CASE_METHOD(PipelineFixture, "A pipeline needs a model for pictures, and cores that exist", "[api]") {
  const SessionHandle for_numbers = session_of(load(folder.write("sum.omf", write_container(running_sum(), keys))));
  CHECK(omf_pipeline_create(for_numbers.get(), &how, &pipeline) == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "no image preprocessing");
  if (std::thread::hardware_concurrency() >= 64) return;
  how.capture = [](omf_pipeline*, void*) { return 0; };
  how.capture_cores = uint64_t{1} << 63;
  CHECK(omf_pipeline_create(session.get(), &how, &pipeline) == OMF_ERROR_ARGUMENT);
}

}  // namespace
}  // namespace omf::test
