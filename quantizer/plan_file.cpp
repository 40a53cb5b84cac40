#include "quantizer/plan_file.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "calibration/runner.h"
#include "format/keys.h"
#include "support/text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;
constexpr int kPlanVersion = 1;

/// Covers each layer's name and the signs of its weights: enough to tell a retrained model, and blind to the last bits
/// of folded constants and to the input shape.
std::string fingerprint(const Graph& graph) {
  std::string description;
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    const Tensor& weights = *graph.constant(node.inputs[Layer::kWeights]);
    std::string signs;
    for (const float weight : weights.to_floats()) signs += weight < 0 ? '-' : '+';
    description += cat(node.name, to_string(weights.shape()), crypto::view(crypto::sha256(signs)));
  }
  return to_hex(crypto::view(crypto::sha256(description)));
}

/// The shortest decimal that reads back as the same float.
double readable(float value) {
  std::array<char, 32> text{};
  std::to_chars(text.data(), text.data() + text.size() - 1, value);
  return std::strtod(text.data(), nullptr);
}

Json to_json(const Range& range) { return {readable(range.low), readable(range.high)}; }

Range read_range(const Json& pair) {
  require(pair.is_array() && pair.size() == 2, "a range is [low, high]");
  const Range range{pair[0], pair[1]};
  require(std::isfinite(range.width()) && range.width() >= 0, "a range must be finite, with its low end first");
  return range;
}

/// One entry per line, which suits both editors and diffs.
std::string section(const char* key, const std::vector<std::pair<std::string, Json>>& entries) {
  const auto text = [](const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); };
  std::vector<std::string> lines;
  lines.reserve(entries.size());
  for (const auto& [name, value] : entries) lines.push_back(cat("\n    ", text(name), ": ", text(value)));
  return cat("  \"", key, "\": {", join(lines, ","), "\n  }");
}

void check_keys(const Json& object, const std::vector<std::string>& known, const char* what) {
  require(object.is_object(), "expected an object of ", what, "s");
  const std::set<std::string> lookup(known.begin(), known.end());
  for (const auto& item : object.items()) {
    if (!lookup.contains(item.key())) fail("unknown ", what, " '", item.key(), "'", suggestion(item.key(), known));
  }
}

LayerPlan read_layer(const Json& entry) {
  check_keys(entry, {"precision", "weight_bits", "reason"}, "key");
  LayerPlan layer{entry.at("precision") == "int8", entry.at("weight_bits"), entry.value("reason", "")};
  require(layer.int8 || entry["precision"] == "float", R"(precision must be "int8" or "float")");
  const int bits = layer.weight_bits;
  require(
      (bits >= kFewestWeightBits && bits <= kInt8Bits) || (!layer.int8 && (bits == kHalfBits || bits == kFloatBits)),
      "weight_bits must be 4 to 8, or for a float layer 16 or 32");
  layer.reason = layer.int8 ? "" : layer.reason.empty() ? "set in the parameter file" : layer.reason;
  return layer;
}

TensorPlan read_tensor(const Json& entry) {
  check_keys(entry, {"range", "observed", "rule", "stored"}, "key");
  return {read_range(entry.at("range")), read_range(entry.value("observed", entry["range"])),
          entry.value("rule", "file"), entry.value("stored", false)};
}

QuantPlan read_plan(const Json& file, const Graph& graph) {
  check_keys(
      file,
      {"version", "graph", "compensated_rounding", "bias_correction", "skips_outliers", "layers", "tensors", "gains"},
      "key");
  require(file.at("version") == kPlanVersion, "it was written by a newer omforge");
  require(file.at("graph") == fingerprint(graph),
          "it belongs to another model, or to other weights; calibrate this one and save its parameters");
  const std::vector<std::string> names = tensor_names(graph);
  std::vector<std::string> tensors;
  std::vector<std::string> layers;
  for (ValueId id = 0; id < std::ssize(names); ++id) {
    if (!names[id].empty() && graph.type(id).is_real()) tensors.push_back(names[id]);
  }
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) layers.push_back(node.name);
  }
  check_keys(file.at("layers"), layers, "layer");
  check_keys(file.at("tensors"), tensors, "tensor");
  check_keys(file.at("gains"), tensors, "tensor");

  QuantPlan plan{.compensated_rounding = file.value("compensated_rounding", false),
                 .bias_correction = file.value("bias_correction", false),
                 .skips_outliers = file.value("skips_outliers", false)};
  for (const auto& item : file["gains"].items()) plan.gains[item.key()] = item.value().get<std::vector<float>>();
  for (const auto& item : file["tensors"].items())
    plan.tensors[item.key()] = with_context(item.key(), [&] { return read_tensor(item.value()); });
  for (const auto& item : file["layers"].items())
    plan.layers[item.key()] = with_context(item.key(), [&] { return read_layer(item.value()); });
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    require(plan.layers.contains(node.name), "layer '", node.name, "' is missing");
    const std::string& input = names[node.inputs[Layer::kInput]];
    require(!plan.layers[node.name].int8 || plan.tensors.contains(input), "INT8 layer '", node.name,
            "' needs a range for '", input, "'");
  }
  return plan;
}

}  // namespace

std::string plan_to_json(const QuantPlan& plan, const Graph& graph) {
  std::vector<std::pair<std::string, Json>> layers;
  std::vector<std::pair<std::string, Json>> tensors;
  std::vector<std::pair<std::string, Json>> gains;
  const auto add_tensor = [&](const std::string& name) {
    if (const auto found = plan.tensors.find(name); found != plan.tensors.end()) {
      const auto& [range, observed, rule, stored] = found->second;
      tensors.emplace_back(
          name, Json{{"range", to_json(range)}, {"stored", stored}, {"rule", rule}, {"observed", to_json(observed)}});
    }
    if (!plan.gains.contains(name)) return;
    Json& factors = gains.emplace_back(name, Json::array()).second;
    for (const float gain : plan.gains.at(name)) factors.push_back(readable(gain));
  };
  const std::vector<std::string> names = tensor_names(graph);
  for (const Port& port : graph.inputs) add_tensor(port.name);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) add_tensor(names[id]);
    if (!node.is_layer()) continue;
    const LayerPlan& layer = plan.layers.at(node.name);
    Json& entry = layers
                      .emplace_back(node.name, Json{{"precision", layer.int8 ? "int8" : "float"},
                                                    {"weight_bits", layer.weight_bits}})
                      .second;
    if (!layer.int8) entry["reason"] = layer.reason;
  }
  return cat("{\n  \"version\": ", kPlanVersion, ",\n  \"graph\": \"", fingerprint(graph),
             "\",\n  \"compensated_rounding\": ", Json(plan.compensated_rounding).dump(),
             ",\n  \"bias_correction\": ", Json(plan.bias_correction).dump(),
             ",\n  \"skips_outliers\": ", Json(plan.skips_outliers).dump(), ",\n", section("layers", layers), ",\n",
             section("tensors", tensors), ",\n", section("gains", gains), "\n}\n");
}

QuantPlan read_plan_file(const std::string& path, const Graph& graph) {
  const std::string text = read_text_file(path);
  return with_context(path, [&] {
    try {
      return read_plan(Json::parse(text, nullptr, true, true), graph);
    } catch (const Json::exception& error) {
      fail(error.what());
    }
  });
}

}  // namespace omf
