#include "api/fixture.h"
#include "helpers/allocations.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

// As in tests/data/make_frames.py.
constexpr int kSensorWidth = 34, kSensorHeight = 21, kInputWidth = 12, kInputHeight = 10;
constexpr omf_rect kCrop{3, 2, 15, 15};
constexpr omf_transform kWarp{1.3F, -0.6F, 4.2F, 0.7F, 1.4F, -2.5F};
constexpr uint8_t kFill = 7;

/// A model that gives back its preprocessed input.
class FramingFixture : protected ApiFixture {
 protected:
  void open(Fit fit = Fit::kStretch, Layout layout = Layout::kNhwc) {
    const Shape shape =
        layout == Layout::kNhwc ? Shape{kInputHeight, kInputWidth, 3} : Shape{3, kInputHeight, kInputWidth};
    const Program program = single_op_program(Unary{}, {Tensor::zeros({DType::kFloat32, shape})});
    const Preprocessing steps{Color::kRgb, layout, fit, 0, kFill};
    session = session_of(load(folder.write("m.omf", write_container({{program}, steps}, keys))));
  }

  std::vector<float> see(const omf_frame& shown) {
    REQUIRE_OK(omf_session_set_frame(session.get(), &shown, nullptr));
    REQUIRE_OK(omf_session_run(session.get(), 0));
    return Tensor::copy_of({DType::kFloat32, {kInputHeight * kInputWidth * 3}}, output_of(session.get()).data())
        .to_floats();
  }

  std::string refusal_of(const omf_frame& shown) {
    CHECK(omf_session_set_frame(session.get(), &shown, nullptr) == OMF_ERROR_ARGUMENT);
    return omf_last_error();
  }

  const std::string sensor = content_of(source_path("tests/data/frames/sensor.rgb"));
  omf_frame frame{sizeof(frame), sensor.data(), sensor.size(), OMF_PIXELS_RGB, kSensorWidth, kSensorHeight};
  SessionHandle session{nullptr, omf_session_release};
};

TEST_CASE_METHOD(FramingFixture, "Turns, mirrors, crops and warps give what Pillow gives, to one level", "[api]") {
  const bool planar = GENERATE(false, true);
  open(Fit::kStretch, planar ? Layout::kNchw : Layout::kNhwc);
  const std::string from_pillow = content_of(source_path("tests/data/frames/expected.rgb"));
  size_t next = 0;
  for (const Shape& at : indices({4, 2, 3})) {
    frame.rotation = static_cast<int32_t>(90 * at[0]);
    frame.mirror = static_cast<int>(at[1]);
    frame.crop = at[2] == 1 ? kCrop : omf_rect{};
    frame.warp = at[2] == 2 ? kWarp : omf_transform{};
    const std::vector<float> seen = see(frame);
    float largest_error = 0;
    for (size_t value = 0; value < seen.size(); ++value) {
      const float ours = seen[planar ? value % 3 * kInputWidth * kInputHeight + value / 3 : value];
      largest_error = std::max(largest_error, std::fabs(ours - static_cast<uint8_t>(from_pillow.at(next++))));
    }
    INFO(to_string(at));
    // Pillow rounds between resizing across and down, which a quarter turn swaps, and it truncates a warp.
    CHECK(largest_error <= (at[0] % 2 == 0 && at[2] != 2 ? 0 : 1));
  }
}

TEST_CASE_METHOD(FramingFixture, "The transform leads from a spot in the input back to that on the sensor", "[api]") {
  constexpr int kSide = 4, kLeft = 12, kTop = 8;
  std::string dark(sensor.size(), kFill);
  for (int y = kTop; y < kTop + kSide; ++y) dark.replace(3 * (y * kSensorWidth + kLeft), 3 * kSide, 3 * kSide, '\xFF');
  frame.pixels = dark.data();
  open(GENERATE(Fit::kStretch, Fit::kLetterbox, Fit::kLetterboxCentered));
  for (const Shape& at : indices({4, 2, 3})) {
    frame.rotation = static_cast<int32_t>(90 * at[0]);
    frame.mirror = static_cast<int>(at[1]);
    frame.crop = at[2] != 1 ? omf_rect{} : at[0] % 2 == 0 ? omf_rect{5, 1, 24, 19} : omf_rect{1, 5, 19, 24};
    frame.warp = at[2] == 2 ? omf_transform{2, -0.4F, 4, 0.4F, 2.2F, 2} : omf_transform{};
    const std::vector<float> seen = see(frame);
    std::array<float, 2> spot{};
    float light = 0;
    for (const Shape& pixel : indices({kInputHeight, kInputWidth})) {
      const float level = seen[3 * (pixel[0] * kInputWidth + pixel[1])] - kFill;
      light += level;
      for (const int axis : {0, 1}) spot[axis] += level * (static_cast<float>(pixel[1 - axis]) + 0.5F);
    }
    for (float& coordinate : spot) coordinate /= light;
    omf_transform to_sensor{};
    REQUIRE_OK(omf_session_frame_transform(session.get(), &frame, OMF_SPACE_SENSOR, &to_sensor));
    REQUIRE_OK(omf_transform_points(&to_sensor, spot.data(), 1, spot.data()));
    INFO(to_string(at));
    CHECK(std::hypot(spot[0] - (kLeft + kSide / 2.0), spot[1] - (kTop + kSide / 2.0)) < 0.7);
  }
}

TEST_CASE("A box keeps its corners in order through a mirror", "[api]") {
  const omf_transform mirrored{-2, 0, 100, 0, 3, 5};
  std::vector<float> box{10, 1, 20, 4};
  REQUIRE_OK(omf_transform_boxes(&mirrored, box.data(), 1, box.data()));
  CHECK(box == std::vector<float>{60, 8, 80, 17});
}

TEST_CASE_METHOD(FramingFixture, "Separate planes give what one buffer of NV12 gives", "[api]") {
  constexpr size_t kLumaBytes = size_t{kSensorWidth} * kSensorHeight;
  constexpr size_t kPairs = kSensorWidth / 2, kChromaRows = (kSensorHeight + 1) / 2;
  const size_t step = GENERATE(1, 2, 3);
  const size_t stride = kPairs * step + 5;
  std::string u((kChromaRows - 1) * stride + (kPairs - 1) * step + 1, '?');
  std::string v = u;
  for (size_t pair = 0; pair < kChromaRows * kPairs; ++pair) {
    u[pair / kPairs * stride + pair % kPairs * step] = sensor[kLumaBytes + 2 * pair];
    v[pair / kPairs * stride + pair % kPairs * step] = sensor[kLumaBytes + 2 * pair + 1];
  }
  open();
  frame.format = OMF_PIXELS_NV12;
  frame.rotation = 270;
  (GENERATE(false, true) ? void(frame.crop = kCrop) : void(frame.warp = kWarp));
  omf_frame planes = frame;
  planes.format = OMF_PIXELS_YUV420;
  planes.bytes = kLumaBytes;
  planes.u = {u.data(), u.size()};
  planes.v = {v.data(), v.size()};
  planes.chroma_stride = stride;
  planes.chroma_step = step;
  CHECK(see(planes) == see(frame));
  --planes.v.bytes;
  CHECK_CONTAINS(refusal_of(planes), "the V plane needs");
}

TEST_CASE_METHOD(FramingFixture, "A crop of YUV at an odd column is that part of the whole", "[api]") {
  open();
  frame.format = OMF_PIXELS_NV21;
  frame.crop = {5, 3, kInputWidth, kInputHeight};
  const std::vector<float> cropped = see(frame);
  frame.crop = {};
  frame.warp = {1, 0, 5, 0, 1, 3};
  CHECK(cropped == see(frame));
}

TEST_CASE_METHOD(FramingFixture, "Setting a frame allocates nothing, whatever its size", "[api]") {
  open(GENERATE(Fit::kStretch, Fit::kCenterCrop, Fit::kLetterbox));
  const std::string large(size_t{4096} * 600 * 3 / 2, 'x');
  for (const Shape& size : {Shape{2, 2}, Shape{4096, 600}, Shape{600, 4096}, Shape{6, 4096}}) {
    frame = {sizeof(frame),
             large.data(),
             large.size(),
             OMF_PIXELS_NV21,
             static_cast<int32_t>(size[0]),
             static_cast<int32_t>(size[1])};
    for (const Shape& at : indices({2, 2})) {
      frame.rotation = static_cast<int32_t>(90 * at[0]);
      frame.warp = at[1] == 1 ? kWarp : omf_transform{};
      const int64_t before = allocation_count();
      const omf_status status = omf_session_set_frame(session.get(), &frame, nullptr);
      const int64_t allocations = allocation_count() - before;
      CHECK(status == OMF_OK);
      CHECK(allocations == 0);
    }
  }
}

TEST_CASE_METHOD(FramingFixture, "A frame that contradicts itself is refused with the reason", "[api]") {
  open();
  const auto changed = [&](auto change) {
    omf_frame wrong = frame;
    change(wrong);
    return refusal_of(wrong);
  };
  CHECK_CONTAINS(changed([](omf_frame& f) { ++f.height; }), "the frame needs");
  CHECK_CONTAINS(changed([](omf_frame& f) { f.rotation = 45; }), "multiple of 90");
  CHECK_CONTAINS(changed([](omf_frame& f) { f.rotation = 90, f.crop = {0, 0, kSensorWidth, 5}; }), "21 x 34");
  CHECK_CONTAINS(changed([](omf_frame& f) { f.crop = {INT32_MAX, 0, INT32_MAX, 5}; }), "crop");
  CHECK_CONTAINS(changed([](omf_frame& f) { f.crop = kCrop, f.warp = kWarp; }), "not both");
  CHECK_CONTAINS(changed([](omf_frame& f) { f.warp.xx = NAN; }), "finite");
  CHECK_CONTAINS(changed([](omf_frame& f) { f.format = OMF_PIXELS_YUV420; }), "U plane");
}

}  // namespace
}  // namespace omf::test
