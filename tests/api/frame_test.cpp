#include "api/fixture.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

constexpr int kWidth = 37, kHeight = 21, kStride = 4 * kWidth + 5;

/// A model that gives back its preprocessed input.
class FrameFixture : protected ApiFixture {
 protected:
  Tensor see(const std::string& pixels, omf_pixel_format format, const Shape& shape, const Preprocessing& steps,
             int video_range = 0) {
    const Program program = single_op_program(Unary{}, {Tensor::zeros({DType::kFloat32, shape})});
    const SessionHandle session = session_of(load(folder.write("m.omf", write_container({{program}, steps}, keys))));
    omf_frame frame{sizeof(frame), pixels.data(), pixels.size() - kStride, format, kWidth, kHeight, kStride, 0,
                    video_range};
    CHECK(omf_session_set_frame(session.get(), &frame, nullptr) == OMF_ERROR_ARGUMENT);
    frame.bytes = pixels.size();
    REQUIRE_OK(omf_session_set_frame(session.get(), &frame, &mapping));
    REQUIRE_OK(omf_session_run(session.get(), 0));
    return Tensor::copy_of({DType::kFloat32, shape}, output_of(session.get()).data());
  }

  std::string noise(int rows) {
    return std::string(random.bytes({rows, kStride}, Encoding::uint8(1, 0)).bytes().view());
  }

  Random random{1};
  omf_mapping mapping{};
};

TEST_CASE_METHOD(FrameFixture, "RGB, BGR and RGBA frames give the same input, and where they lie in it", "[api]") {
  const std::string rgba = noise(kHeight);
  std::string rgb = noise(kHeight);
  std::string bgr = noise(kHeight);
  for (const Shape& at : indices({kHeight, kWidth, 3})) {
    rgb[at[0] * kStride + 3 * at[1] + at[2]] = bgr[at[0] * kStride + 3 * at[1] + 2 - at[2]] =
        rgba[at[0] * kStride + 4 * at[1] + at[2]];
  }
  const Preprocessing steps{GENERATE(Color::kRgb, Color::kBgr, Color::kGray), Layout::kNchw, Fit::kLetterboxCentered};
  const Shape shape{1, steps.channels(), 16, 16};
  const Tensor wanted = see(rgb, OMF_PIXELS_RGB, shape, steps);
  CHECK_CLOSE(see(bgr, OMF_PIXELS_BGR, shape, steps), wanted, 0);
  CHECK_CLOSE(see(rgba, OMF_PIXELS_RGBA, shape, steps), wanted, 0);
  CHECK(Shape{mapping.left, mapping.top, mapping.width, mapping.height} == Shape{0, 3, 16, 9});
}

TEST_CASE_METHOD(FrameFixture, "NV21 and NV12 follow BT.601", "[api]") {
  const omf_pixel_format format = GENERATE(OMF_PIXELS_NV21, OMF_PIXELS_NV12);
  const int video = GENERATE(0, 1);
  const std::string planes = noise(kHeight + (kHeight + 1) / 2);
  const Shape shape{kHeight, kWidth, 3};
  const Tensor wanted = tabulate(shape, [&](const Shape& at) {
    const auto byte = [&](int64_t row, int64_t col) { return static_cast<uint8_t>(planes[row * kStride + col]); };
    const auto chroma = [&](bool second) {
      return (byte(kHeight + at[0] / 2, at[1] / 2 * 2 + (second ? 1 : 0)) - 128) * (video != 0 ? 255.0 / 224 : 1);
    };
    const double y = video != 0 ? (byte(at[0], at[1]) - 16) * 255.0 / 219 : byte(at[0], at[1]);
    const double red = y + 2 * (1 - 0.299) * chroma(format == OMF_PIXELS_NV12);
    const double blue = y + 2 * (1 - 0.114) * chroma(format == OMF_PIXELS_NV21);
    return std::clamp(at[2] == 0   ? red
                      : at[2] == 2 ? blue
                                   : (y - 0.299 * red - 0.114 * blue) / 0.587,
                      0.0, 255.0) /
           256;
  });
  CHECK_CLOSE(see(planes, format, shape, {Color::kRgb, Layout::kNhwc, Fit::kStretch, 0, 0, {0}, {256}}, video), wanted,
              0.51 / 256);
}

TEST_CASE_METHOD(FrameFixture, "The second plane has a stride and a place of its own", "[api]") {
  constexpr size_t kSide = 5;
  const Tensor zeros = Tensor::zeros({DType::kFloat32, {1, 3, kSide, kSide}});
  const SessionHandle session = session_of(
      load(folder.write("m.omf", write_container({{single_op_program(Unary{}, {zeros})}, Preprocessing{}}, keys))));
  const std::string luma = noise(1).substr(0, kSide * kSide);
  const auto seen_with_gap = [&](size_t gap, size_t chroma_offset = 0) {
    std::string planes = luma;
    for (const char* row : {"abcdef", "ghijkl", "mnopqr"}) planes += row + std::string(gap, 'x');
    const omf_frame frame{
        sizeof(frame),         planes.data(), planes.size(), OMF_PIXELS_NV21, kSide, kSide, kSide, chroma_offset, 0,
        gap == 0 ? 0 : 6 + gap};
    if (omf_session_set_frame(session.get(), &frame, nullptr) != OMF_OK) return std::string(omf_last_error());
    REQUIRE_OK(omf_session_run(session.get(), 0));
    return output_of(session.get());
  };
  CHECK(seen_with_gap(0).size() == zeros.bytes().size());
  CHECK(seen_with_gap(3) == seen_with_gap(0));
  CHECK_CONTAINS(seen_with_gap(0, 8), "inside the first plane");
  CHECK_CONTAINS(seen_with_gap(0, -8), "check chroma_offset");
}

TEST_CASE("Boxes go back through a letterbox, and are cut to the frame", "[api]") {
  const omf_mapping letterbox{0, 80, 640, 480};  // A frame of 1280 x 960, in the middle of a square input.
  std::vector<float> boxes{10, 100, 320, 320, -5, 0, 700, 640};
  REQUIRE_OK(omf_map_boxes(&letterbox, 1280, 960, boxes.data(), 2, boxes.data()));
  CHECK(boxes == std::vector<float>{20, 40, 640, 480, 0, 0, 1280, 960});
  const omf_mapping unset{};
  CHECK(omf_map_boxes(&unset, 1280, 960, boxes.data(), 2, boxes.data()) == OMF_ERROR_ARGUMENT);
}

}  // namespace
}  // namespace omf::test
