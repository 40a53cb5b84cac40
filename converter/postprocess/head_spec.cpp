#include "converter/postprocess/head_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "converter/frontend/load_model.h"
#include "format/error.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

struct BuiltInHead {
  std::vector<std::string> names;  ///< The first is the one that is written.
  HeadSpec defaults;
  TaskKind task;
  std::vector<std::string> keys;  ///< Beside those that every head has.
};

const std::vector<BuiltInHead>& built_in_heads() {
  const auto detector = [](std::vector<std::string> names, const HeadSpec& defaults) {
    return BuiltInHead{.names = std::move(names),
                       .defaults = defaults,
                       .task = TaskKind::kDetect,
                       .keys = {"score", "iou", "max", "agnostic"}};
  };
  static const std::vector<BuiltInHead> heads{
      // SSD's scores come from a softmax over all classes, so above a half a box has at most one class.
      {.names = {"ssd"},
       .defaults = {.kind = HeadKind::kSsd, .min_score = 0.5F},
       .task = TaskKind::kDetect,
       .keys = {"score", "iou", "max"}},
      detector({"yolov5", "yolov7"}, {.kind = HeadKind::kYoloV5}),
      // Ultralytics raised its default overlap with this version.
      detector({"yolov8", "yolov9", "yolo11", "yolo12"}, {.kind = HeadKind::kYoloV8, .max_iou = 0.7F}),
      {.names = {"yolov10", "yolo26"},
       .defaults = {.kind = HeadKind::kYoloV10},
       .task = TaskKind::kDetect,
       .keys = {"score", "max"}},
      detector({"yolox"}, {.kind = HeadKind::kYoloX}),
      {.names = {"topk", "softmax"},
       .defaults = {.kind = HeadKind::kTopK},
       .task = TaskKind::kClassify,
       .keys = {"k", "softmax"}},
      {.names = {"argmax", "mask"},
       .defaults = {.kind = HeadKind::kArgmax},
       .task = TaskKind::kSegment,
       .keys = {"threshold"}},
      {.names = {"ctc"}, .defaults = {.kind = HeadKind::kCtc}, .task = TaskKind::kText, .keys = {"blank", "softmax"}},
  };
  return heads;
}

const BuiltInHead& built_in_head(HeadKind kind) {
  for (const BuiltInHead& head : built_in_heads()) {
    if (head.defaults.kind == kind) return head;
  }
  internal_error("a kind of head has no name");
}

std::vector<std::string> keys_of(const BuiltInHead& head) {
  std::vector<std::string> keys = head.keys;
  keys.insert(keys.end(), {"classes", "output"});
  return keys;
}

/// How one key is read from text, and written back.
struct HeadKey {
  std::string expected;                                     ///< For the message about a bad value.
  std::function<bool(const std::string&, HeadSpec&)> read;  ///< False for a bad value.
  std::function<std::string(const HeadSpec&)> write;        ///< Empty if the key is unset.
};

HeadKey real_key(float HeadSpec::*field, bool is_fraction) {
  const auto read = [=](const std::string& text, HeadSpec& spec) {
    const std::optional<double> value = parse_real(text);
    spec.*field = static_cast<float>(value.value_or(0));
    return value && std::isfinite(spec.*field) && (!is_fraction || (*value >= 0 && *value <= 1));
  };
  return {.expected = is_fraction ? "a number from 0 to 1" : "a number",
          .read = read,
          .write = [=](const HeadSpec& spec) { return fmt::format("{}", spec.*field); }};
}

HeadKey integer_key(int64_t HeadSpec::*field, bool is_count) {
  const auto read = [=](const std::string& text, HeadSpec& spec) {
    const std::optional<int64_t> value = parse_integer(text);
    spec.*field = value.value_or(0);
    return value && *value >= (is_count ? 1 : -limits::kDimension) && *value <= limits::kDimension;
  };
  return {.expected = is_count ? "a whole number from 1 up" : "a whole number",
          .read = read,
          .write = [=](const HeadSpec& spec) { return is_count && spec.*field == 0 ? "" : cat(spec.*field); }};
}

/// `Switch` is bool, or an optional one.
template <class Switch>
HeadKey switch_key(Switch HeadSpec::*field) {
  const auto read = [=](const std::string& text, HeadSpec& spec) {
    const std::string word = lowercase(text);
    spec.*field = word == "true" || word == "1";
    return word == "true" || word == "1" || word == "false" || word == "0";
  };
  const auto write = [=](const HeadSpec& spec) -> std::string {
    const std::optional<bool> value = spec.*field;
    if (!value) return "";
    return *value ? "true" : "false";
  };
  return {.expected = "true or false", .read = read, .write = write};
}

const std::map<std::string, HeadKey>& head_keys() {
  const auto read_output = [](const std::string& text, HeadSpec& spec) {
    spec.output = text;
    return !text.empty();
  };
  static const std::map<std::string, HeadKey> keys{
      {"score", real_key(&HeadSpec::min_score, /*is_fraction=*/true)},
      {"iou", real_key(&HeadSpec::max_iou, /*is_fraction=*/true)},
      {"max", integer_key(&HeadSpec::max_boxes, /*is_count=*/true)},
      {"agnostic", switch_key(&HeadSpec::class_agnostic)},
      {"k", integer_key(&HeadSpec::top, /*is_count=*/true)},
      {"softmax", switch_key(&HeadSpec::softmax)},
      {"threshold", real_key(&HeadSpec::threshold, /*is_fraction=*/false)},
      {"blank", integer_key(&HeadSpec::blank, /*is_count=*/false)},
      {"classes", integer_key(&HeadSpec::classes, /*is_count=*/true)},
      {"output",
       {.expected = "the name of an output",
        .read = read_output,
        .write = [](const HeadSpec& spec) { return spec.output; }}},
  };
  return keys;
}

const BuiltInHead& head_named(const std::string& name) {
  std::vector<std::string> known;
  for (const BuiltInHead& head : built_in_heads()) {
    if (std::ranges::count(head.names, lowercase(name)) > 0) return head;
    known.insert(known.end(), head.names.begin(), head.names.end());
  }
  fail_as(ErrorKind::kUsage, "'", name, "' is none of ", join(head_names()), ", nor an .onnx file",
          suggestion(name, known));
}

}  // namespace

HeadSpec parse_head(const std::string& text) {
  if (has_model_extension(text)) return {.kind = HeadKind::kFile, .file = text};
  const size_t colon = std::min(text.find(':'), text.size());
  const BuiltInHead& head = head_named(trimmed(text.substr(0, colon)));
  const std::vector<std::string> keys = keys_of(head);
  HeadSpec spec = head.defaults;
  std::set<std::string> given;
  for (const std::string& setting : split(text.substr(std::min(colon + 1, text.size())), ',')) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) fail_as(ErrorKind::kUsage, "expected KEY=VALUE, found '", setting, "'");
    const std::string name = trimmed(setting.substr(0, equals));
    const std::string value = trimmed(setting.substr(equals + 1));
    if (std::ranges::count(keys, name) == 0) {
      fail_as(ErrorKind::kUsage, head.names.front(), " has no key '", name, "', only ", join(keys),
              suggestion(name, keys));
    }
    if (!given.insert(name).second) fail_as(ErrorKind::kUsage, name, " is given twice");
    const HeadKey& key = head_keys().at(name);
    if (!key.read(value, spec)) fail_as(ErrorKind::kUsage, name, " must be ", key.expected, ", not '", value, "'");
  }
  return spec;
}

std::string to_string(const HeadSpec& spec) {
  if (spec.kind == HeadKind::kFile) return std::filesystem::path(spec.file).filename();
  const BuiltInHead& head = built_in_head(spec.kind);
  std::vector<std::string> settings;
  for (const std::string& name : keys_of(head)) {
    const std::string value = head_keys().at(name).write(spec);
    if (!value.empty()) settings.push_back(cat(name, "=", value));
  }
  return cat(head.names.front(), ":", join(settings, ","));
}

std::vector<std::string> head_names() {
  std::vector<std::string> names;
  for (const BuiltInHead& head : built_in_heads()) names.push_back(head.names.front());
  return names;
}

std::optional<TaskKind> task_of(const HeadSpec& spec) {
  if (spec.kind == HeadKind::kFile) return std::nullopt;
  return built_in_head(spec.kind).task;
}

std::optional<int64_t> blank_of(const HeadSpec& spec) {
  if (spec.kind == HeadKind::kSsd) return 0;
  if (spec.kind == HeadKind::kCtc) return spec.blank;
  return std::nullopt;
}

}  // namespace omf
