// AIPP swaps channels, crops, and then computes (pixel - mean - min) * var_reci. cli/vendor/aipp.cpp reads such files.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converter/export/ascend.h"
#include "format/half.h"

namespace omf {
namespace {

/// Why no AIPP file can stand in front of this input. Empty if one can.
std::string aipp_obstacle(const Preprocessing& steps, const TensorType& input) {
  if (input.rank() != 4 || steps.layout != Layout::kNchw) return "AIPP needs an NCHW input";
  if (!input.is_real() && input.dtype != DType::kFloat16) return "AIPP needs a float input";
  if (std::ranges::any_of(steps.mean, [](float mean) { return mean < 0 || mean > UINT8_MAX; }))
    return "AIPP takes a mean from 0 to 255";
  const auto has_no_fp16_factor = [](float deviation) {
    return 1 / deviation > kHalfMax || 1 / deviation < kHalfSmallestNormal;
  };
  return std::ranges::any_of(steps.deviation, has_no_fp16_factor) ? "AIPP holds 1 / std in FP16" : "";
}

std::string normalization_keys(const Preprocessing& steps) {
  std::string keys;
  for (int64_t channel = 0; channel < steps.channels(); ++channel) {
    const auto of_channel = [&](const std::vector<float>& values) -> double {
      return values[values.size() == 1 ? 0 : channel];
    };
    // The mean is a whole number, so its fraction goes into min.
    const double mean = of_channel(steps.mean);
    keys += fmt::format("  mean_chn_{0}: {1:.0f}\n  min_chn_{0}: {2:.9g}\n  var_reci_chn_{0}: {3:.9g}\n", channel,
                        std::floor(mean), mean - std::floor(mean), 1 / of_channel(steps.deviation));
  }
  return keys;
}

/// What the app has to do, since a static AIPP file does not resize.
std::string app_duty(const Preprocessing& steps, const std::string& size) {
  switch (steps.fit) {
    case Fit::kStretch:
      return "stretch each picture to " + size;
    case Fit::kCenterCrop:
      return cat("scale each picture until it just covers ", size, ", and give that much of its centre");
    case Fit::kLetterbox:
    case Fit::kLetterboxCentered:
      return cat("letterbox each picture to ", size, ", in the ", steps.fit == Fit::kLetterbox ? "top left" : "middle",
                 " of gray level ", int{steps.pad_value});
  }
  internal_error("unknown fit");
}

}  // namespace

std::optional<std::string> to_aipp(const Preprocessing& steps, const TensorType& input, bool size_varies,
                                   std::vector<std::string>& notices) {
  if (const std::string obstacle = aipp_obstacle(steps, input); !obstacle.empty()) {
    notices.push_back(
        cat("there is no AIPP file, since ", obstacle, "; preprocess in the app, as `omforge inspect` shows"));
    return std::nullopt;
  }
  const bool is_gray = steps.color == Color::kGray;
  std::string keys = cat("  aipp_mode: static\n  input_format: ", is_gray ? "YUV400_U8" : "RGB888_U8", "\n");
  if (!is_gray) keys += cat("  rbuv_swap_switch: ", steps.color == Color::kBgr ? "true" : "false", "\n");

  // With several sizes, ATC wants none in the file, and no crop.
  std::string size = "the size of a gear";
  const bool crops = steps.fit == Fit::kCenterCrop;
  if (!size_varies) {
    const int64_t side = crops ? steps.short_side : 0;
    const int64_t height = std::max(input.shape[2], side);
    const int64_t width = std::max(input.shape[3], side);
    size = cat(width, " x ", height);
    keys += cat("  src_image_size_w: ", width, "\n  src_image_size_h: ", height, "\n");
    if (crops) {
      keys += cat("  crop: true\n  load_start_pos_w: ", (width - input.shape[3]) / 2,
                  "\n  load_start_pos_h: ", (height - input.shape[2]) / 2, "\n  crop_size_w: ", input.shape[3],
                  "\n  crop_size_h: ", input.shape[2], "\n");
    }
  }
  const std::string duty =
      size_varies && crops && steps.short_side > 0
          ? cat("scale each picture's short side to ", steps.short_side, ", and crop its centre to ", size)
          : app_duty(steps, size);
  const char* pixels = is_gray ? "gray" : "RGB";
  notices.push_back(cat("AIPP does not resize: the app must ", duty, ", as 8-bit ", pixels, " pixels"));
  return cat("# The app must ", duty, ", as 8-bit ", pixels, " pixels.\n",
             is_gray ? "" : "# If it feeds BGR, as OpenCV does, invert rbuv_swap_switch.\n", "aipp_op {\n", keys,
             normalization_keys(steps), "}\n");
}

}  // namespace omf
