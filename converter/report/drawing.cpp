#include "converter/report/drawing.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <pugixml.hpp>
#include <sstream>

#include "calibration/samples/input_folders.h"
#include "converter/options.h"
#include "converter/report/answer_text.h"
#include "converter/report/forms.h"
#include "support/text.h"

namespace omf {
namespace {

using Rgb = std::array<uint8_t, 3>;

/// Okabe and Ito's palette, which people with any kind of color blindness can tell apart, without its darkest colors.
Rgb color_of_class(int64_t index) {
  constexpr std::array<Rgb, 6> kPalette{
      {{86, 180, 233}, {230, 159, 0}, {0, 158, 115}, {240, 228, 66}, {204, 121, 167}, {213, 94, 0}}};
  return kPalette[static_cast<uint64_t>(index) % kPalette.size()];
}

std::string css_color(const Rgb& color) { return fmt::format("#{:02x}{:02x}{:02x}", color[0], color[1], color[2]); }

std::string base64(const std::string& bytes) {
  std::string text(4 * ceil_div(std::ssize(bytes), 3) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

/// Maps positions on one axis between the model's input and the picture.
struct AxisMap {
  double start, scale;  ///< Where the picture starts in the input, and its pixels per pixel of the input.

  double to_picture(double position) const { return (position - start) * scale; }
  double to_input(double position) const { return position / scale + start; }
};

AxisMap horizontal_map(const PlacedPicture& picture) {
  return {.start = static_cast<double>(picture.placement.left),
          .scale = static_cast<double>(picture.image.width) / static_cast<double>(picture.placement.width)};
}

AxisMap vertical_map(const PlacedPicture& picture) {
  return {.start = static_cast<double>(picture.placement.top),
          .scale = static_cast<double>(picture.image.height) / static_cast<double>(picture.placement.height)};
}

/// The picture in RGB, with each pixel that is not background mixed half and half with the color of its class.
Image tinted_by_mask(const PlacedPicture& picture, const ClassMask& mask, const PictureSize& input) {
  const auto cell_of = [](int64_t pixel, const AxisMap& map, int64_t input_length, int64_t cells) {
    const double share = map.to_input(static_cast<double>(pixel) + 0.5) / static_cast<double>(input_length);
    return static_cast<int64_t>(std::floor(share * static_cast<double>(cells)));
  };
  const Image& source = picture.image;
  Image tinted;
  tinted.allocate(source.width, source.height, 3);
  for (int64_t y = 0; y < source.height; ++y) {
    const int64_t row = cell_of(y, vertical_map(picture), input.height, mask.height);
    for (int64_t x = 0; x < source.width; ++x) {
      const int64_t column = cell_of(x, horizontal_map(picture), input.width, mask.width);
      const bool was_seen = 0 <= row && row < mask.height && 0 <= column && column < mask.width;  // Not cropped away.
      const int32_t found = was_seen ? mask.classes[row * mask.width + column] : 0;
      const int64_t pixel = y * source.width + x;
      for (int64_t channel = 0; channel < 3; ++channel) {
        const uint8_t own = source.pixels[pixel * source.channels + channel % source.channels];
        tinted.pixels[pixel * 3 + channel] = found == 0 ? own : (own + color_of_class(found)[channel]) / 2;
      }
    }
  }
  return tinted;
}

/// An SVG document over a picture. It takes positions in the picture's pixels.
class Canvas {
 public:
  Canvas(const Image& picture, int64_t longest_side)
      : zoom_(static_cast<double>(longest_side) / static_cast<double>(std::max(picture.width, picture.height))),
        width_(zoom_ * static_cast<double>(picture.width)),
        height_(zoom_ * static_cast<double>(picture.height)),
        root_(document_.append_child("svg")) {
    root_.append_attribute("xmlns") = "http://www.w3.org/2000/svg";
    root_.append_attribute("font-family") = "sans-serif";
    root_.append_attribute("font-size") = kFontSize;
    resize(height_);
    // A small picture is enlarged, which would enlarge JPEG's blemishes too.
    const bool is_small = zoom_ >= 2;
    const std::string data = is_small ? "data:image/png;base64," + base64(encode_png(picture))
                                      : "data:image/jpeg;base64," + base64(encode_jpeg(picture));
    add("image", {{"width", width_}, {"height", height_}}).append_attribute("href") = data.c_str();
  }

  void add_box(const Box& box, const Rgb& color, const std::string& label) {
    const double left = zoom_ * box.left;
    const double top = zoom_ * box.top;
    const double width = zoom_ * box.right - left;
    pugi::xml_node frame = add(
        "rect", {{"x", left}, {"y", top}, {"width", width}, {"height", zoom_ * box.bottom - top}, {"stroke-width", 2}});
    frame.append_attribute("fill") = "none";
    frame.append_attribute("stroke") = css_color(color).c_str();
    frame.append_child("title").text() = label.c_str();
    // In a crowd of small boxes, labels would hide the picture.
    if (width >= 2 * kFontSize) add_text(std::max(left, 0.0), std::max<double>(top - 4, kFontSize), label, color);
  }

  void add_point(const Keypoint& point, const Rgb& color) {
    pugi::xml_node dot = add("circle", {{"cx", zoom_ * point.x}, {"cy", zoom_ * point.y}, {"r", 3.5}});
    dot.append_attribute("fill") = css_color(color).c_str();
    dot.append_attribute("stroke") = "black";
  }

  /// A line of text on a strip below the picture.
  void add_caption(const std::string& text) {
    constexpr double kStrip = 2 * kFontSize;
    resize(height_ + kStrip);
    add("rect", {{"y", height_}, {"width", width_}, {"height", kStrip}});
    add_text(kFontSize / 2.0, height_ + kStrip * 2 / 3, text, {255, 255, 255});
  }

  std::string text() const {
    std::ostringstream out;
    document_.save(out, " ");
    return out.str();
  }

 private:
  static constexpr int kFontSize = 13;

  void resize(double height) {
    for (const char* name : {"width", "height", "viewBox"}) root_.remove_attribute(name);
    root_.append_attribute("width") = fmt::format("{:.1f}", width_).c_str();
    root_.append_attribute("height") = fmt::format("{:.1f}", height).c_str();
    root_.append_attribute("viewBox") = fmt::format("0 0 {:.1f} {:.1f}", width_, height).c_str();
  }

  pugi::xml_node add(const char* tag, std::initializer_list<std::pair<const char*, double>> numbers) {
    pugi::xml_node node = root_.append_child(tag);
    for (const auto& [name, value] : numbers) node.append_attribute(name) = fmt::format("{:.1f}", value).c_str();
    return node;
  }

  /// With a black outline, so that it can be read on any picture.
  void add_text(double x, double baseline, const std::string& text, const Rgb& color) {
    pugi::xml_node node = add("text", {{"x", x}, {"y", baseline}, {"stroke-width", 3}});
    node.append_attribute("fill") = css_color(color).c_str();
    node.append_attribute("stroke") = "black";
    node.append_attribute("stroke-linejoin") = "round";
    node.append_attribute("paint-order") = "stroke";
    node.text() = text.c_str();
  }

  double zoom_, width_, height_;
  pugi::xml_document document_;
  pugi::xml_node root_;
};

std::string fit_for_xml(const std::string& text) { return printable_name(as_valid_utf8(text)); }

/// A caption has room for a classifier's two best classes, which are the ones that may change places.
Answer shortened(Answer answer) {
  constexpr size_t kShown = 2;
  if (auto* found = std::get_if<Classification>(&answer)) {
    for (Ranking& row : found->rows) row.classes.resize(std::min(row.classes.size(), kShown));
  }
  return answer;
}

/// For an array that came without preprocessing: the steps under which its values span the 256 levels.
Preprocessing steps_to_show(const Tensor& input, const Signature& inputs) {
  const auto [low, high] = std::ranges::minmax(input.to_floats());
  Preprocessing steps = ImageOptions().resolve(inputs);
  if (!std::isnormal(high - low)) return steps;
  steps.deviation = {UINT8_MAX / (high - low)};
  steps.mean = {-low * steps.deviation.front()};
  return steps;
}

/// Whether an input is one gray or color picture, as opposed to a batch, a sequence or a map of features.
bool holds_one_picture(const ModelInterface& model, const PictureSize& size) {
  if (model.preprocessing) return main_picture_input(model.inputs) == 0;
  const TensorType& type = model.inputs.types.front();
  const Preprocessing steps = ImageOptions().resolve(model.inputs);
  const int64_t channels = steps.layout == Layout::kNhwc ? type.shape.back() : type.shape[type.rank() - 3];
  return model.inputs.types.size() == 1 && type.rank() == 4 && channels == steps.channels() &&
         type.elements() == channels * size.width * size.height;
}

}  // namespace

Answer in_picture_pixels(Answer answer, const PlacedPicture& picture) {
  const AxisMap across = horizontal_map(picture);
  const AxisMap down = vertical_map(picture);
  if (auto* found = std::get_if<Detections>(&answer)) {
    for (Detection& object : found->objects) {
      const Box box = object.box;
      object.box = {.left = across.to_picture(box.left),
                    .top = down.to_picture(box.top),
                    .right = across.to_picture(box.right),
                    .bottom = down.to_picture(box.bottom)};
    }
  }
  if (auto* found = std::get_if<Keypoints>(&answer)) {
    for (Keypoint& point : found->points) {
      point.x = across.to_picture(point.x);
      point.y = down.to_picture(point.y);
    }
  }
  return answer;
}

std::optional<PlacedPicture> picture_of_input(const Tensor& input, const ModelInterface& model, int64_t longest_side) {
  const std::optional<PictureSize> size = model.picture_size();
  if (!size || !holds_one_picture(model, *size)) return std::nullopt;
  const Preprocessing steps = model.preprocessing ? *model.preprocessing : steps_to_show(input, model.inputs);
  Image image = from_model_input(input, steps);
  const ImagePlacement whole{.left = 0, .top = 0, .width = image.width, .height = image.height};

  const int64_t longest = std::max(image.width, image.height);
  if (longest > longest_side) {
    const auto shrunk = [&](int64_t length) { return std::max<int64_t>(1, length * longest_side / longest); };
    const TensorType smaller{.dtype = DType::kFloat32, .shape = {1, 3, shrunk(image.height), shrunk(image.width)}};
    const Preprocessing only_resize;
    image = from_model_input(to_model_input(image, only_resize, smaller), only_resize);
  }
  return PlacedPicture{.image = std::move(image), .placement = whole};
}

std::string draw_answer(const PlacedPicture& picture, const Task& task, const Answer& answer, int64_t longest_side) {
  const auto* mask = std::get_if<ClassMask>(&answer);
  const std::optional<PictureSize> input = task.model().picture_size();
  const bool has_one_size = input && task.model().inputs.ranges.empty();
  Canvas canvas(mask != nullptr && has_one_size ? tinted_by_mask(picture, *mask, *input) : picture.image, longest_side);

  Answer placed = in_picture_pixels(answer, picture);
  if (const auto* detections = std::get_if<Detections>(&placed)) {
    for (const Detection& object : detections->objects)
      canvas.add_box(object.box, color_of_class(object.class_index), fit_for_xml(describe_detection(task, object)));
  } else if (const auto* keypoints = std::get_if<Keypoints>(&placed)) {
    for (size_t index = 0; index < keypoints->points.size(); ++index) {
      const Keypoint& point = keypoints->points[index];
      if (point.is_confident) canvas.add_point(point, color_of_class(static_cast<int64_t>(index)));
    }
  } else {
    canvas.add_caption(fit_for_xml(describe_answer(task, shortened(answer))));
  }
  return canvas.text();
}

}  // namespace omf
