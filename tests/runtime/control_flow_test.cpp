// Loops as a device meets them: validated, written to a container, and stopped from outside.

#include "api/fixture.h"
#include "format/limits.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

Tensor trip_count(int64_t trips) { return Tensor::of_ints({}, {trips}); }
Tensor truth() { return Tensor::of_ints({}, {1}, DType::kBool); }

/// A body that takes the trip's index and a number, always goes on, and hands on their sum.
Program counting_body() {
  Program body = single_op_program(Binary{BinaryKind::kAdd}, {trip_count(0), trip_count(0)});
  body.tensors.push_back({truth().type(), truth()});
  body.outputs.insert(body.outputs.begin(), Port{"", static_cast<TensorId>(body.tensors.size() - 1)});
  return body;
}

/// Takes a number of trips, and gives the trips made and the sum of their indices.
Program summing_loop(int64_t max_trips, Program body = counting_body()) {
  Loop loop;
  loop.bodies = {std::make_shared<Program>(std::move(body))};
  loop.max_trips = max_trips;
  loop.carried = 1;
  return single_op_program(loop, {trip_count(0), truth(), trip_count(0)}, {}, 1);
}

TEST_CASE("A loop from a container makes its trips, up to its bound", "[session][container]") {
  const Model model = read_container(bytes_of(write_container({{summing_loop(100)}})));
  const Executable executable(model.programs.front());
  Session session(executable);
  for (const int64_t trips : {100, 0, 7}) {
    const std::vector<Tensor> results = session.infer({trip_count(trips)});
    CHECK(results[0].to_ints() == Shape{trips});
    CHECK(results[1].to_ints() == Shape{trips * (trips - 1) / 2});
  }
  CHECK_REFUSED(session.infer({trip_count(101)}), "has not ended after 100 trips");
}

TEST_CASE("A body is validated like any program", "[container]") {
  Program program = summing_loop(10);
  Loop& loop = std::get<Loop>(program.operations.front().op);
  Program body = counting_body();
  std::string reason;
  SECTION("its tensors") {
    body.tensors[body.outputs.back().tensor].arena_offset = body.arena_bytes;
    reason = "outside the arena";
  }
  SECTION("the room that it gets") {
    body.arena_bytes += kAlignment;
    reason = "expected uint8";
  }
  SECTION("its ports") {
    std::swap(body.outputs.front(), body.outputs.back());
    reason = "must give a condition";
  }
  SECTION("its device") {
    body.partitions.front().device = Device::kNpu;
    reason = "one CPU partition";
  }
  SECTION("its bound") {
    loop.max_trips = limits::kTrips + 1;
    reason = "more than the limit";
  }
  loop.bodies = {std::make_shared<Program>(body)};
  CHECK_REFUSED(program.validate(), reason);
}

TEST_CASE("A deadline ends a run in the middle of a loop", "[api]") {
  const TempFolder folder;
  const std::string path = folder.write("loop.omf", write_container({{summing_loop(limits::kTrips)}}));
  omf_model* loaded = nullptr;
  REQUIRE_OK(omf_model_load(path.c_str(), nullptr, &loaded));
  const ModelHandle model(loaded, omf_model_release);
  const SessionHandle session = session_of(model);
  const auto run = [&](int64_t trips, uint64_t deadline_us) {
    REQUIRE_OK(omf_session_set_input(session.get(), 0, &trips, sizeof(trips)));
    return omf_session_run(session.get(), deadline_us);
  };
  // Left alone, this run would reach its bound and fail in another way.
  CHECK(run(limits::kTrips + 1, 100) == OMF_ERROR_DEADLINE);
  CHECK(run(4, 0) == OMF_OK);
  CHECK(output_of(session.get(), 1) == trip_count(6).bytes().view());
}

}  // namespace
}  // namespace omf::test
