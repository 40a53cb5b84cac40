// Programs with ranges, as an app and the loader see them.

#include "format/lengths.h"
#include "api/fixture.h"
#include "helpers/allocations.h"

namespace omf::test {
namespace {

using Numbers = std::vector<float>;

/// Gives all the numbers that it has been given. It has room for four before the latest.
Model growing_list() {
  const Tensor empty = Tensor::zeros({DType::kFloat32, {0}});
  Program program =
      single_op_program(Concat{{0}}, {Tensor::zeros({DType::kFloat32, {4}}), Tensor::of_floats({1}, {0})});
  program.tensors.push_back({empty.type(), empty});
  const auto initial = static_cast<TensorId>(program.tensors.size() - 1);
  program.states.push_back({"list", program.inputs.front().tensor, program.outputs[0].tensor, initial});
  program.inputs.erase(program.inputs.begin());
  add_range(program, 1, 0, {"past", 0, 4, 1});
  return {{program}};
}

class LengthsFixture {
 protected:
  void open(const Model& source) {
    const std::string file = write_container(source, {});
    omf_model* loaded = nullptr;
    REQUIRE_OK(omf_model_load_buffer(file.data(), file.size(), nullptr, &loaded));
    model.reset(loaded);
    session = session_of(model);
  }

  omf_status run(const Numbers& input) {
    const omf_status set = omf_session_set_input(session.get(), 0, input.data(), input.size() * sizeof(float));
    return set == OMF_OK ? omf_session_run(session.get(), 0) : set;
  }

  Numbers result() const {
    const std::string bytes = output_of(session.get());
    Numbers values(bytes.size() / sizeof(float));
    bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float));
    return values;
  }

  int64_t length_of(const char* dimension) {
    int64_t length = -1;
    REQUIRE_OK(omf_session_length(session.get(), dimension, &length));
    return length;
  }

  ModelHandle model{nullptr, omf_model_release};
  SessionHandle session{nullptr, omf_session_release};
};

TEST_CASE_METHOD(LengthsFixture, "A session runs at the length that it is given", "[api]") {
  open(negated_at_any_length({1, 6}));
  const omf_dimension_info& range = *omf_model_dimension(model.get(), 0, 0);
  CHECK(cat(range.name, range.low, range.high, range.step, range.follows_state) == "n2620");
  CHECK(omf_model_dimension(model.get(), 0, 1) == nullptr);
  CHECK(length_of("n") == 6);

  for (const int64_t length : {2, 6, 4}) {
    const Numbers input(length, 3);
    REQUIRE_OK(omf_session_set_length(session.get(), "n", length));
    const int64_t before = allocation_count();
    const omf_status status = run(input);
    const int64_t after = allocation_count();
    CHECK((status == OMF_OK && after == before));
    CHECK(result() == Numbers(length, -3));
    Shape in(2);
    Shape out(2);
    REQUIRE_OK(omf_session_input_dims(session.get(), 0, in.data(), 2));
    REQUIRE_OK(omf_session_output_dims(session.get(), 0, out.data(), 2));
    CHECK((in == Shape{1, length} && out == in));
  }
}

TEST_CASE_METHOD(LengthsFixture, "A length outside the range is refused by name, and changes nothing", "[api]") {
  open(negated_at_any_length({1, 6}));
  REQUIRE_OK(omf_session_set_length(session.get(), "n", 2));
  for (const int64_t length : {0, 3, 8}) {
    CHECK(omf_session_set_length(session.get(), "n", length) == OMF_ERROR_INPUT);
    CHECK_CONTAINS(omf_last_error(), cat("'n' is ", length, ", outside its range 2..6:2"));
  }
  CHECK(omf_session_set_length(session.get(), "m", 2) == OMF_ERROR_ARGUMENT);
  CHECK(run({1, 2, 3, 4}) == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "at n=2");
  REQUIRE_OK(run({1, 2}));
  CHECK(result() == Numbers{-1, -2});

  // What was set for one length must not be run at another.
  const Numbers input{1, 2};
  REQUIRE_OK(omf_session_set_input(session.get(), 0, input.data(), 2 * sizeof(float)));
  REQUIRE_OK(omf_session_set_length(session.get(), "n", 4));
  CHECK(omf_session_run(session.get(), 0) == OMF_ERROR_ARGUMENT);
}

TEST_CASE_METHOD(LengthsFixture, "A cache grows without allocating, until it is full", "[api]") {
  open(growing_list());
  CHECK(omf_session_set_length(session.get(), "past", 1) == OMF_ERROR_ARGUMENT);
  REQUIRE_OK(omf_session_warm_up(session.get()));
  Numbers all;
  for (const float value : {5.F, 6.F, 7.F, 8.F, 9.F}) {
    CHECK(length_of("past") == static_cast<int64_t>(all.size()));
    const Numbers input{value};
    const int64_t before = allocation_count();
    const omf_status status = run(input);
    const int64_t after = allocation_count();
    CHECK((status == OMF_OK && after == before));
    all.push_back(value);
    CHECK(result() == all);
  }
  CHECK(run({10}) == OMF_ERROR_INPUT);
  CHECK_CONTAINS(omf_last_error(), "the state is full: dimension 'past' has grown to 5");
  REQUIRE_OK(omf_session_reset_state(session.get()));
  REQUIRE_OK(run({1}));
  CHECK(result() == Numbers{1});
}

TEST_CASE_METHOD(LengthsFixture, "A saved cache keeps its length", "[api]") {
  open(growing_list());
  for (const float value : {1.F, 2.F}) REQUIRE_OK(run({value}));
  std::string saved(omf_session_state_bytes(session.get()), '\0');
  REQUIRE_OK(omf_session_save_state(session.get(), saved.data(), saved.size()));

  session = session_of(model);
  REQUIRE_OK(omf_session_restore_state(session.get(), saved.data(), saved.size()));
  saved[0] = 6;
  CHECK(omf_session_restore_state(session.get(), saved.data(), saved.size()) == OMF_ERROR_INPUT);
  REQUIRE_OK(run({3}));
  CHECK(result() == Numbers{1, 2, 3});
}

TEST_CASE_METHOD(LengthsFixture, "A frame chooses the width that keeps its proportions", "[api]") {
  Model line_reader = negated_at_any_length({1, 3, 4, 16});
  line_reader.preprocessing.emplace();
  open(line_reader);
  const std::vector<uint8_t> pixels(size_t{100} * 8, 7);
  for (const auto& [width, expected] : {std::pair(20, 10), std::pair(1, 2), std::pair(100, 16)}) {
    const omf_frame frame{sizeof(frame), pixels.data(), pixels.size(), OMF_PIXELS_GRAY, width, 8};
    REQUIRE_OK(omf_session_set_frame(session.get(), &frame, nullptr));
    REQUIRE_OK(omf_session_run(session.get(), 0));
    CHECK(result() == Numbers(size_t{3} * 4 * expected, -7));
  }
}

TEST_CASE_METHOD(LengthsFixture, "A clip of sound chooses the longest length that it fills", "[api]") {
  Model listener = negated_at_any_length({1, 8});
  listener.sound = SoundInput{8000};
  open(listener);
  const auto hear = [&](const Numbers& clip) {
    size_t taken = 0;
    int ready = 0;
    REQUIRE_OK(omf_session_feed_sound(session.get(), OMF_PCM_FLOAT32, clip.data(), clip.size(), &taken, &ready));
    REQUIRE_OK(omf_session_end_sound(session.get(), &ready));
    REQUIRE_OK(omf_session_run(session.get(), 0));
    return result();
  };
  CHECK(hear({1, 2, 3, 4, 5}) == Numbers{-1, -2, -3, -4});
  CHECK(hear({1}) == Numbers{-1, 0});
  CHECK(hear(Numbers(8, 1)) == Numbers(8, -1));
}

TEST_CASE("The loader refuses ranges that do not fit their program", "[container]") {
  const auto refusal = [](Model model, void (*damage)(Program&)) {
    damage(model.programs[0]);
    return error_of([&] { model.validate(); });
  };
  const Model plain = negated_at_any_length({1, 6});
  CHECK(refusal(plain, [](Program&) {}) == "no error");
  CHECK_CONTAINS(refusal(plain, [](Program& p) { p.ranges.dimensions[0].high = 8; }), "not at the top");
  CHECK_CONTAINS(refusal(plain, [](Program& p) { p.ranges.dimensions[0].step = 0; }), "invalid range");
  CHECK_CONTAINS(refusal(plain, [](Program& p) { p.ranges.input_axes[0].position = 2; }), "invalid axis");
  CHECK_CONTAINS(refusal(plain, [](Program& p) { p.ranges.input_axes[0].formula.divisor = 0; }), "invalid formula");
  CHECK_CONTAINS(refusal(plain, [](Program& p) { p.ranges.attributes = p.ranges.input_axes; }), "invalid attribute");
  CHECK_CONTAINS(refusal(plain, [](Program& p) { p.partitions[0].device = Device::kNpu; }), "NPU partition");
  const auto shrink_with_length = [](Program& p) {
    p.ranges.input_axes[0].formula.terms[0].factor = -1;
    p.ranges.input_axes[0].formula.constant = 12;
  };
  CHECK_CONTAINS(refusal(plain, shrink_with_length), "larger than at the top");
  CHECK_CONTAINS(refusal(growing_list(), [](Program& p) { p.ranges.dimensions[0].low = 1; }), "start at the bottom");
  CHECK_CONTAINS(refusal(growing_list(), [](Program& p) { p.states[0].output = p.inputs[0].tensor; }), "may only grow");
}

TEST_CASE_METHOD(LengthsFixture, "A length between the ends is checked when it is first used", "[api]") {
  // Its input has 6 elements at both ends of the range, and 10 between them.
  Model bulging = negated_at_any_length({1, 6});
  LengthFormula& axis = bulging.programs[0].ranges.input_axes[0].formula;
  axis = {{{2, axis.terms[0].extents}}, /*constant=*/4, /*modulus=*/8, /*offset=*/6};
  open(bulging);
  CHECK(omf_session_set_length(session.get(), "n", 4) == OMF_ERROR_INPUT);
  CHECK_CONTAINS(omf_last_error(), "larger than at the top");
  REQUIRE_OK(run(Numbers(6, 1)));
  CHECK(result() == Numbers(6, -1));
}

}  // namespace
}  // namespace omf::test
