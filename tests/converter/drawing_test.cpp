#include "calibration/samples/image.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

/// A detector that always finds one box, on pictures letterboxed to 100 x 100.
struct DrawingFixture : TempFolder {
  DrawingFixture() {
    const onnx::ModelProto model = onnx_model(R"((float[1,3,100,100] x) => (float[] boxes, float[] scores)
        <float[1,4] box = {10, 30, 60, 70}, float[1] score = {0.75}, float zero = {0}> {
          mean = ReduceMean<keepdims = 0>(x)
          nothing = Mul(mean, zero)
          boxes = Add(box, nothing)
          scores = Add(score, nothing)
        })");
    succeed({"convert", write("m.onnx", model.SerializeAsString()), "--resize=letterbox-center", "--std=255",
             "--class-names", write("names.txt", "<b>&\n")});
    Image picture;
    picture.allocate(450, 225, 3);
    write("wide.png", encode_png(picture));
  }
};

TEST_CASE_METHOD(DrawingFixture, "run prints and draws boxes in the picture's own pixels", "[cli]") {
  // The picture is shrunk 4.5 times, and lies 25 pixels below the top of the input.
  const Outcome outcome = succeed({"run", *this / "m.omf", "--data", *this / "wide.png", "--draw", *this / "drawn"});
  CHECK_CONTAINS(outcome.out, "<b>& 0.75 from (45, 22) to (270, 202)");
  // The drawing is twice the size of the picture.
  const std::string drawing = content_of(*this / "drawn/wide.svg");
  CHECK_CONTAINS(drawing, R"(<rect x="90.0" y="45.0" width="450.0" height="360.0")");
  CHECK_CONTAINS(drawing, "&lt;b&gt;&amp; 0.75");
}

}  // namespace
}  // namespace omf::test
