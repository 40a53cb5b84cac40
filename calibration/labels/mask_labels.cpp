#include "calibration/labels/mask_labels.h"

#include <algorithm>
#include <filesystem>

#include "calibration/labels/readers.h"
#include "calibration/samples/sample_files.h"
#include "format/error.h"
#include "format/file.h"
#include "support/text.h"

namespace omf {
namespace {

std::vector<int32_t> mask_values(const Image& image) {
  std::vector<int32_t> values(image.width * image.height);
  for (size_t index = 0; index < values.size(); ++index) {
    const size_t first = index * image.channels;
    const bool is_gray =
        std::count(&image.pixels[first], &image.pixels[first] + image.channels, image.pixels[first]) == image.channels;
    require(is_gray, "it has colours, which do not say what class they mean; save it as a gray or a palette PNG");
    values[index] = image.deep_pixels.empty() ? image.pixels[first] : image.deep_pixels[first];
  }
  return values;
}

}  // namespace

ClassMask read_mask_label(const MaskLabel& label, int64_t class_count) {
  return with_context(label.path, [&] {
    const Image image = decode_mask_image(read_file(label.path));
    ClassMask mask{.width = image.width, .height = image.height, .classes = mask_values(image)};
    // White is the foreground of a black and white mask. Among class numbers it marks a border, as in PASCAL VOC.
    const int32_t white = image.deep_pixels.empty() ? UINT8_MAX : UINT16_MAX;
    // The soft edges of a black and white mask have all grays, whereas class numbers are only the darkest.
    constexpr int32_t kDarkestEdge = 16;
    const auto is_number = [](int32_t value) { return value > 0 && value < kDarkestEdge; };
    const auto is_edge = [&](int32_t value) { return value >= kDarkestEdge && value < white; };
    const bool holds_numbers =
        std::ranges::any_of(mask.classes, is_number) && std::ranges::none_of(mask.classes, is_edge);
    const bool is_black_and_white = class_count == 2 && !holds_numbers;
    // Some tools draw the foreground in gray.
    const int32_t half_of_brightest = std::ranges::max(mask.classes) / 2;
    for (int32_t& value : mask.classes) {
      if (is_black_and_white) {
        value = value > half_of_brightest ? 1 : 0;
      } else if (value == white && class_count <= white) {
        value = kUnlabelledPixel;
      } else if (class_count > 0 && value >= class_count) {
        fail("it holds class ", value, ", which is beyond the model's ", class_count, " classes; classes count from 0");
      }
    }
    return mask;
  });
}

Labels read_mask_folder(const std::string& folder, const SampleSet& samples) {
  const SampleIndex index(samples);
  Labels labels(samples.size());
  for (const std::string& path : files_below(folder)) {
    if (sample_kind(path) != SampleFile::Kind::kPicture) continue;
    std::string stem = std::filesystem::path(path).lexically_relative(folder).replace_extension();
    constexpr std::string_view kSuffix = "_mask";
    if (!index.knows(stem) && stem.ends_with(kSuffix)) stem.resize(stem.size() - kSuffix.size());
    const auto sample = with_context(path, [&] { return index.find(stem); });
    if (!sample) continue;
    if (const auto* other = std::get_if<MaskLabel>(&labels[*sample]))
      fail(other->path, " and ", path, " are both named like the sample '", printable_name(samples.name(*sample)),
           "'; keep the masks in a folder of their own");
    labels[*sample] = MaskLabel{.path = path};
  }
  require_all_labelled(labels, folder, samples, "give each a mask picture with the same stem");
  return labels;
}

}  // namespace omf
