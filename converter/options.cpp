#include "converter/options.h"

#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "converter/report/report.h"
#include "support/text.h"

namespace omf {
namespace {

template <class... Parts>
void usage_check(bool valid, const Parts&... parts) {
  if (!valid) fail_as(ErrorKind::kUsage, parts...);
}

void read_fit(const std::string& resize, Preprocessing& steps) {
  const size_t colon = resize.find(':');
  const std::string name = resize.substr(0, colon);
  check_choice("--resize", name, {"stretch", "center-crop", "letterbox", "letterbox-center"});
  steps.fit = name == "stretch"       ? Fit::kStretch
              : name == "center-crop" ? Fit::kCenterCrop
              : name == "letterbox"   ? Fit::kLetterbox
                                      : Fit::kLetterboxCentered;
  if (colon == std::string::npos) return;
  int32_t number = -1;
  const char* end = resize.data() + resize.size();
  const bool crops = steps.fit == Fit::kCenterCrop;
  usage_check(std::from_chars(resize.data() + colon + 1, end, number).ptr == end && number >= 0 &&
                  (crops || number <= 255) && steps.fit != Fit::kStretch,
              "--resize ", resize,
              " is not valid; write center-crop:256 for a short side, or letterbox:114 for a gray level");
  if (crops) steps.short_side = number;
  if (!crops) steps.pad_value = number;
}

}  // namespace

Preprocessing ImageOptions::resolve(const Signature& inputs) const {
  const Shape shape = inputs.types.size() == 1 ? inputs.types[0].shape : Shape{};
  const auto is_channel_count = [](int64_t length) { return length == 1 || length == 3; };
  const int64_t first = shape.size() >= 3 ? shape[shape.size() - 3] : 0;
  const int64_t last = shape.size() >= 3 ? shape.back() : 0;
  Preprocessing steps;
  if (!layout.empty()) check_choice("--layout", layout, {"nchw", "nhwc"});
  if (layout.empty() ? !is_channel_count(first) && is_channel_count(last) : layout == "nhwc")
    steps.layout = Layout::kNhwc;
  if (!color.empty()) check_choice("--color", color, {"rgb", "bgr", "gray"});
  if (color.empty() ? (steps.layout == Layout::kNhwc ? last : first) == 1 : color == "gray") steps.color = Color::kGray;
  if (color == "bgr") steps.color = Color::kBgr;
  if (!resize.empty()) read_fit(resize, steps);
  if (!mean.empty()) steps.mean = mean;
  if (!deviation.empty()) steps.deviation = deviation;
  for (const float value : steps.mean) usage_check(std::isfinite(value), "--mean must be finite");
  for (const float value : steps.deviation) usage_check(std::isnormal(value) && value > 0, "--std must be positive");
  return steps;
}

std::string ConvertOptions::container_path() const {
  return output.empty() ? std::filesystem::path(model).replace_extension(".omf").string() : output;
}

void check_destinations(const ConvertOptions& options) {
  check_report_paths(options.reports);
  std::set<std::filesystem::path> taken{std::filesystem::weakly_canonical(options.model)};
  std::vector<std::string> written = options.reports;
  written.insert(written.end(), {options.container_path(), options.save_quant_params});
  std::erase(written, "");
  for (const std::string& path : written) {
    check_writable(path);
    require(taken.insert(std::filesystem::weakly_canonical(path)).second, path,
            " would overwrite the model or another output; choose another name");
  }
}

int64_t parse_byte_size(const std::string& text) {
  static const std::map<std::string, double> units{{"", 1},         {"b", 1},        {"k", 1e3},     {"kb", 1e3},
                                                   {"m", 1e6},      {"mb", 1e6},     {"g", 1e9},     {"gb", 1e9},
                                                   {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  double number = 0;
  std::string unit = lowercase(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  std::erase(unit, ' ');
  usage_check(units.contains(unit) && number > 0 && number * units.at(unit) < 1e18, "'", text,
              "' is not a size; write it like 7MB, 512KiB or 1000");
  return std::llround(number * units.at(unit));
}

void check_choice(const std::string& flag, const std::string& value, const std::vector<std::string>& known) {
  usage_check(std::ranges::count(known, value) > 0, flag, " is '", value, "', but must be one of ", join(known),
              suggestion(value, known));
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  require(!fs::is_directory(path), path, " is a folder; name a file");
  if (fs::exists(path) && !fs::is_regular_file(path)) return;
  const fs::path folder = fs::absolute(path).parent_path();
  require(fs::is_directory(folder), "cannot write ", path, ": its folder does not exist");
  require(::access(folder.c_str(), W_OK) == 0, "cannot write ", path,
          ": its folder is read-only; choose another place");
}

}  // namespace omf
