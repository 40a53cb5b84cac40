// Reads SoC profiles; docs/targets.md describes them.

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "optimizer/soc.h"
#include "runtime-lite/backend.h"
#include "support/json_error.h"
#include "support/text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kBuiltIn{
#include "socs.inc"
};

constexpr std::array<std::pair<const char*, double CostFigures::*>, 9> kCostKeys{{
    {"int8_tops", &CostFigures::int8_tops},
    {"float_tflops", &CostFigures::float_tflops},
    {"efficiency", &CostFigures::efficiency},
    {"memory_gb_s", &CostFigures::memory_gb_s},
    {"transfer_gb_s", &CostFigures::transfer_gb_s},
    {"launch_us", &CostFigures::launch_us},
    {"cpu_int8_gmac_s", &CostFigures::cpu_int8_gmac_s},
    {"cpu_float_gmac_s", &CostFigures::cpu_float_gmac_s},
    {"cpu_memory_gb_s", &CostFigures::cpu_memory_gb_s},
}};

void check_word(const std::string& word, const std::vector<std::string>& known, const char* what) {
  if (std::ranges::count(known, word) == 0) fail("unknown ", what, " '", word, "'", suggestion(word, known));
}

void check_keys(const Json& object, const std::vector<std::string>& known, const char* what) {
  require(object.is_object(), "expected an object of ", what, "s");
  for (const auto& item : object.items()) check_word(item.key(), known, what);
}

/// Gives what `read` makes of the value at a key, and names the key if that is missing or of the wrong type.
template <class Read>
auto at_key(const Json& object, const std::string& key, const Read& read) {
  require(object.contains(key), "the key '", key, "' is missing");
  return with_context(cat("'", key, "'"), [&] {
    try {
      return read(object.at(key));
    } catch (const Json::type_error& error) {
      const std::string_view message = error.what();
      fail(message.substr(message.find("] ") + 2), ": ", object.at(key).dump());
    }
  });
}

template <class T>
T value_or(const Json& object, const std::string& key, const T& absent) {
  return object.contains(key) ? at_key(object, key, [](const Json& value) { return value.get<T>(); }) : absent;
}

bool is_sourced(const Json& entry) {
  const std::string basis = value_or<std::string>(entry, "basis", "assumed");
  check_word(basis, {"sourced", "assumed"}, "basis");
  return basis == "sourced";
}

/// A bare value, or one with its basis.
const Json& fact(const Json& entry) {
  if (!entry.is_object()) return entry;
  check_keys(entry, {"value", "basis"}, "key");
  is_sourced(entry);
  require(entry.contains("value"), "the key 'value' is missing");
  return entry.at("value");
}

template <class T>
T fact_at(const Json& object, const std::string& key) {
  return at_key(object, key, [](const Json& entry) { return fact(entry).get<T>(); });
}

Json built_in(const std::string& name) {
  // Whole names come first, then the last matching pattern, since Ascend310P3 is also an Ascend310.
  Json found;
  for (const char* text : kBuiltIn) {
    Json profile = Json::parse(text);
    if (profile["name"] == lowercase(name)) return profile;
    for (const Json& alias : profile.value("aliases", Json::array())) {
      if (matches_glob(lowercase(alias.get<std::string>()), lowercase(name))) found = profile;
    }
  }
  if (!found.is_null()) return found;
  fail_as(ErrorKind::kUsage, "unknown SoC '", name, "' (known: ", join(built_in_socs()), ", or a .json profile)",
          suggestion(name, built_in_socs()));
}

/// With one entry per operator, and what it extends filled in.
Json resolved(Json profile) {
  check_keys(profile, {"extends", "name", "aliases", "description", "npu"}, "key");
  if (const Json::json_pointer path("/npu/operators"); profile.contains(path)) {
    const Json groups = std::exchange(profile[path], Json::object());
    for (const auto& group : groups.items()) {
      std::istringstream names(group.key());
      for (std::string name; names >> name;) profile[path][name] = group.value();
    }
  }
  if (!profile.contains("extends")) return profile;
  Json base = resolved(built_in(value_or<std::string>(profile, "extends", "")));
  profile.erase("extends");
  base.merge_patch(profile);
  return base;
}

OperatorSupport parse_support(const Json& entry) {
  std::vector<std::string> keys = limit_names();
  keys.insert(keys.end(), {"int8", "per_tensor_weights", "only", "basis"});
  check_keys(entry, keys, "limit");
  OperatorSupport support{.int8 = value_or(entry, "int8", false),
                          .per_tensor_weights = value_or(entry, "per_tensor_weights", false),
                          .only = value_or(entry, "only", std::vector<std::string>()),
                          .sourced = is_sourced(entry)};
  for (const std::string& condition : support.only) check_word(condition, condition_names(), "condition");
  for (const std::string& key : limit_names()) {
    if (entry.contains(key)) support.limits[key] = value_or<int64_t>(entry, key, 0);
  }
  return support;
}

CostFigures parse_cost(const Json& entries) {
  CostFigures figures{};
  std::vector<std::string> keys(kCostKeys.size());
  std::ranges::transform(kCostKeys, keys.begin(), [](const auto& entry) { return entry.first; });
  check_keys(entries, keys, "cost figure");
  for (const auto& [key, member] : kCostKeys) {
    figures.*member = fact_at<double>(entries, key);
    require(figures.*member > 0, key, " must be positive");
  }
  return figures;
}

Soc parse_soc(const Json& profile) {
  Soc soc{.name = fact_at<std::string>(profile, "name"),
          .description = value_or<std::string>(profile, "description", ""),
          .aliases = value_or(profile, "aliases", std::vector<std::string>()),
          .has_npu = profile.contains("npu")};
  if (!soc.has_npu) return soc;
  const Json& npu = profile["npu"];
  check_keys(npu, {"backend", "float", "scheme", "cost", "operators"}, "key");
  const auto float_format = fact_at<std::string>(npu, "float");
  check_word(float_format, {"fp16", "fp32"}, "float format");
  soc.half_precision = float_format == "fp16";

  const Json scheme = npu.value("scheme", Json::object());
  check_keys(scheme, {"int8_between_layers", "gain_after_activation", "mixes_int8_and_float"}, "key");
  soc.int8_between_layers = !scheme.contains("int8_between_layers") || fact_at<bool>(scheme, "int8_between_layers");
  soc.gain_after_activation =
      !scheme.contains("gain_after_activation") || fact_at<bool>(scheme, "gain_after_activation");
  if (scheme.contains("mixes_int8_and_float") && !fact_at<bool>(scheme, "mixes_int8_and_float")) {
    require(soc.int8_between_layers, "an NPU that does not mix INT8 and float needs int8_between_layers");
    soc.mixed_formats = MixedFormats::kOnCpuOnly;
  }
  if (npu.contains("backend")) {
    soc.backend = fact_at<std::string>(npu, "backend");
    find_backend(soc.backend);
  }
  if (npu.contains("cost")) soc.cost = parse_cost(npu["cost"]);

  require(npu.contains("operators"), "the key 'operators' is missing");
  check_keys(npu.at("operators"), operator_names(), "operator");
  for (const auto& item : npu["operators"].items())
    soc.operators[item.key()] = at_key(npu["operators"], item.key(), parse_support);
  return soc;
}

std::pair<Json, Soc> read_profile(const std::string& name_or_path) {
  const auto read = [](const Json& given) { return std::pair{resolved(given), parse_soc(resolved(given))}; };
  if (!lowercase(name_or_path).ends_with(".json")) return read(built_in(name_or_path));
  const std::string text = read_text_file(name_or_path);
  try {
    return with_context(name_or_path, [&] { return read(Json::parse(text, nullptr, true, true)); });
  } catch (const Json::exception& error) {
    fail_for_json(name_or_path, error);
  }
}

/// One fact to a line.
std::string print(const Json& value, const std::string& indent) {
  const bool nests =
      value.is_object() &&
      (indent.empty() || std::any_of(value.begin(), value.end(), [](const Json& item) { return item.is_object(); }));
  if (!nests) return value.dump();
  std::vector<std::string> lines;
  for (const auto& item : value.items())
    lines.push_back(cat(indent, "  ", Json(item.key()).dump(), ": ", print(item.value(), indent + "  ")));
  return cat("{\n", join(lines, ",\n"), "\n", indent, "}");
}

}  // namespace

std::vector<std::string> built_in_socs() {
  std::vector<std::string> names(kBuiltIn.size());
  std::ranges::transform(kBuiltIn, names.begin(),
                         [](const char* text) { return Json::parse(text)["name"].get<std::string>(); });
  return names;
}

Soc load_soc(const std::string& name_or_path) { return read_profile(name_or_path).second; }

std::string soc_to_json(const std::string& name_or_path) { return print(read_profile(name_or_path).first, "") + "\n"; }

}  // namespace omf
