#include "quantizer/plan_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "quantizer/fingerprint.h"
#include "quantizer/per_token.h"
#include "support/json_error.h"
#include "support/text.h"

namespace omf {
namespace {

/// Keeps the order of the graph. Its numbers are floats, so each is written with the fewest digits that read back the
/// same.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t, float>;

constexpr int kPlanVersion = 1;
constexpr const char* kPerTokenPrecision = "int8 per token";

struct NamedCause {
  const char* name;
  FloatCause cause;
};
constexpr std::array<NamedCause, 3> kFloatCauses{
    {{"guard", FloatCause::kGuard}, {"ruled out", FloatCause::kRuledOut}, {"chosen", FloatCause::kChosen}}};

/// The names of the float tensors, in the order in which they are computed.
std::vector<std::string> float_tensor_names(const Graph& graph) {
  const std::vector<std::string> names = tensor_names(graph);
  std::vector<std::string> in_order;
  const auto add = [&](ValueId id) {
    if (graph.type(id).is_real()) in_order.push_back(names[id]);
  };
  for (const Port& port : graph.inputs) add(port.tensor);
  for (const Node& node : graph.nodes) std::ranges::for_each(node.outputs, add);
  return in_order;
}

constexpr const char* kSplitKey = "split_layers";

std::vector<std::string> layer_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) names.push_back(node.name);
  }
  return names;
}

Json json_of(const Range& range) { return {range.low, range.high}; }

Json json_of(const TensorPlan& tensor) {
  return {{"range", json_of(tensor.range)},
          {"stored", tensor.quantized_by_producer},
          {"rule", tensor.rule},
          {"observed", json_of(tensor.observed)}};
}

Json json_of(const LayerPlan& layer) {
  if (layer.per_token) {
    return {{"precision", kPerTokenPrecision},
            {"weight_bits", layer.precision.weights.bits},
            {"input_shift", layer.per_token->shift},
            {"input_gain", layer.per_token->gain}};
  }
  Json entry{{"precision", layer.is_integer() ? "int8" : "float"}, {"weight_bits", layer.precision.weights.bits}};
  if (!layer.is_integer()) {
    entry["reason"] = layer.float_reason;
    entry["cause"] = std::ranges::find(kFloatCauses, layer.float_cause, &NamedCause::cause)->name;
  }
  return entry;
}

Json json_of(const Packing& packing) {
  Json section = Json::object();
  for (const auto& [name, weights] : packing) {
    section[name] = {{"bits", weights.format.bits}, {"group", weights.format.group}};
  }
  return section;
}

Json json_of(const SumLevelsByLayer& sum_levels) {
  Json section = Json::object();
  for (const auto& [name, levels] : sum_levels) {
    section[name] = {{"scale", levels.scale}, {"zero_point", levels.zero_point}, {"boosts", levels.boosts}};
  }
  return section;
}

/// Indented JSON, but with each entry of a section on one line, which suits editors and diffs.
std::string with_one_entry_per_line(const Json& file) {
  constexpr int kIndent = 2;
  constexpr size_t kEntryIndent = size_t{2} * kIndent;
  const std::string indented = file.dump(kIndent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  std::string text;
  for (const std::string& line : split_lines(indented)) {
    const size_t indent = line.find_first_not_of(' ');
    const bool closes_entry = indent == kEntryIndent && line[indent] != '"';
    if (indent > kEntryIndent || closes_entry) {
      if (text.ends_with(',')) text += ' ';
      text += line.substr(indent);
    } else {
      if (!text.empty()) text += '\n';
      text += line;
    }
  }
  return text + '\n';
}

void check_keys(const Json& object, const std::vector<std::string>& known, const char* what) {
  require(object.is_object(), "expected an object of ", what, "s");
  const std::set<std::string> lookup(known.begin(), known.end());
  for (const auto& item : object.items()) {
    if (!lookup.contains(item.key())) fail("unknown ", what, " '", item.key(), "'", suggestion(item.key(), known));
  }
}

/// Gives read(object[key]). Any error names the key.
template <class Read>
auto read_field(const Json& object, const std::string& key, Read read) {
  require(object.contains(key), "\"", key, "\" is missing");
  return with_context(cat("\"", key, "\""), [&] { return read(object.at(key)); });
}

template <class Value, class Read>
Value read_field_or(const Json& object, const std::string& key, Value fallback, Read read) {
  return object.contains(key) ? read_field(object, key, read) : fallback;
}

void expect(bool is_right, const char* wanted, const Json& found) {
  if (!is_right)
    fail("expected ", wanted, ", found ", found.is_primitive() ? found.dump() : cat("an ", found.type_name()));
}

bool as_flag(const Json& value) {
  expect(value.is_boolean(), "true or false", value);
  return value.get<bool>();
}

std::string as_text(const Json& value) {
  expect(value.is_string(), "text in quotes", value);
  return value.get<std::string>();
}

float as_number(const Json& value) {
  expect(value.is_number(), "a number", value);
  return value.get<float>();
}

std::vector<float> as_numbers(const Json& list) {
  expect(list.is_array(), "a list of numbers", list);
  std::vector<float> numbers(list.size());
  std::transform(list.begin(), list.end(), numbers.begin(), as_number);
  return numbers;
}

Checksums as_checksums(const Json& section) {
  expect(section.is_object(), "an object", section);
  Checksums checksums;
  for (const auto& item : section.items()) {
    checksums[item.key()] = with_context(item.key(), [&] { return as_numbers(item.value()); });
  }
  return checksums;
}

Range as_range(const Json& pair) {
  const std::vector<float> ends = as_numbers(pair);
  require(ends.size() == 2, "a range is [low, high]");
  const Range range{.low = ends[0], .high = ends[1]};
  require(std::isfinite(range.width()) && range.width() >= 0, "a range must be finite, with its low end first");
  return range;
}

/// In the file, the number of bits also tells the kind of number.
NumberFormat as_weight_format(const Json& value) {
  const float bits = as_number(value);
  for (int width = kFewestWeightBits; width <= NumberFormat::int8().bits; ++width) {
    if (bits == static_cast<float>(width)) return NumberFormat::integer(width);
  }
  for (const NumberFormat format : {NumberFormat::fp16(), NumberFormat::fp32()}) {
    if (bits == static_cast<float>(format.bits)) return format;
  }
  fail("it must be 4 to 8, or for a float layer 16 or 32");
}

FloatCause as_float_cause(const Json& value) {
  const std::string name = as_text(value);
  for (const NamedCause& known : kFloatCauses) {
    if (name == known.name) return known.cause;
  }
  fail(R"(it must be "guard", "ruled out" or "chosen")");
}

LayerPlan as_layer_plan(const Json& entry) {
  check_keys(entry, {"precision", "weight_bits", "reason", "cause", "input_shift", "input_gain"}, "key");
  const std::string precision = read_field(entry, "precision", as_text);
  const NumberFormat weights = read_field(entry, "weight_bits", as_weight_format);
  if (precision == "float") {
    const std::string reason = read_field_or(entry, "reason", std::string(), as_text);
    const FloatCause cause = read_field_or(entry, "cause", FloatCause::kChosen, as_float_cause);
    return LayerPlan::in_float(reason.empty() ? "set in the parameter file" : reason, weights, cause);
  }
  require(precision == "int8" || precision == kPerTokenPrecision,
          R"(precision must be "int8" or "float", or "int8 per token")");
  require(weights.is_integer(), "weight_bits must be 4 to 8 for an INT8 layer");
  if (precision == kPerTokenPrecision) {
    const Smoothing smoothing{.shift = read_field(entry, "input_shift", as_numbers),
                              .gain = read_field(entry, "input_gain", as_numbers)};
    require(std::ranges::all_of(smoothing.gain, [](float gain) { return std::isnormal(gain) && gain > 0; }),
            "every input_gain must be above zero");
    return LayerPlan::with_scale_per_token(smoothing, weights);
  }
  return {.precision = Precision::integer(weights)};
}

TensorPlan as_tensor_plan(const Json& entry) {
  check_keys(entry, {"range", "observed", "rule", "stored"}, "key");
  const Range range = read_field(entry, "range", as_range);
  return {.range = range,
          .observed = read_field_or(entry, "observed", range, as_range),
          .rule = read_field_or(entry, "rule", std::string("file"), as_text),
          .quantized_by_producer = read_field_or(entry, "stored", false, as_flag)};
}

std::vector<int64_t> as_channels(const Json& list) {
  expect(list.is_array(), "a list of channels", list);
  std::vector<int64_t> channels;
  for (const Json& channel : list) {
    expect(channel.is_number_integer(), "the number of a channel", channel);
    channels.push_back(channel.get<int64_t>());
  }
  return channels;
}

PackedWeights as_packed_weights(const Json& entry) {
  constexpr float kLargestGroup = 1 << 20;
  check_keys(entry, {"bits", "group"}, "key");
  const float bits = read_field(entry, "bits", as_number);
  const float group = read_field(entry, "group", as_number);
  require(bits == 4 || bits == 8, "bits must be 4 or 8");
  require(group >= 2 && group <= kLargestGroup && std::fmod(group, 2.0F) == 0, "group must be an even number from 2");
  return {.format = {.bits = static_cast<int>(bits), .group = static_cast<int>(group)}};
}

uint8_t to_byte(float number) {
  require(number >= 0 && number <= UINT8_MAX && number == std::floor(number), "expected whole numbers from 0 to 255");
  return static_cast<uint8_t>(number);
}

SumLevels as_sum_levels(const Json& entry) {
  check_keys(entry, {"scale", "zero_point", "boosts"}, "key");
  SumLevels levels{.scale = read_field(entry, "scale", as_number),
                   .zero_point = to_byte(read_field(entry, "zero_point", as_number))};
  require(std::isnormal(levels.scale) && levels.scale > 0, "scale must be positive");
  for (const float boost : read_field(entry, "boosts", as_numbers)) levels.boosts.push_back(to_byte(boost));
  return levels;
}

/// Reads an object that has an entry for some of `names`, each of which is a `what`.
template <class Entry>
std::map<std::string, Entry> read_section(const Json& file, const char* key, const std::vector<std::string>& names,
                                          const char* what, Entry (*read)(const Json&)) {
  return read_field(file, key, [&](const Json& section) {
    check_keys(section, names, what);
    std::map<std::string, Entry> entries;
    for (const auto& item : section.items()) {
      entries[item.key()] = with_context(item.key(), [&] { return read(item.value()); });
    }
    return entries;
  });
}

void check_complete(const QuantPlan& plan, const Graph& graph) {
  const std::vector<std::string> names = tensor_names(graph);
  for (const Node& node : graph.nodes) {
    if (!node.is_layer()) continue;
    require(plan.layers.contains(node.name), "layer '", node.name, "' is missing");
    const std::string& input = names[node.inputs[Layer::kInput]];
    require(plan.keeps_in_float(node) || plan.tensors.contains(input), "INT8 layer '", node.name,
            "' needs a range for '", input, "'");
    if (const std::optional<Smoothing>& smoothing = plan.layers.at(node.name).per_token) {
      const LayerGeometry geometry = graph.geometry(node);
      require(geometry.can_be_dynamic(), "layer '", node.name, "' cannot have a scale per token");
      require(std::ssize(smoothing->shift) == geometry.in_channels && smoothing->gain.size() == smoothing->shift.size(),
              "layer '", node.name, "' needs ", geometry.in_channels, " numbers in input_shift and in input_gain");
    }
  }
}

std::set<std::string> as_products(const Json& list, const Graph& graph) {
  expect(list.is_array(), "a list of names", list);
  std::vector<std::string> known;
  for (const Node& node : graph.nodes) {
    if (can_have_int8_products(node)) known.push_back(node.name);
  }
  std::set<std::string> names;
  for (const Json& entry : list) {
    const std::string name = as_text(entry);
    require(std::ranges::count(known, name) > 0, "unknown attention or recurrent cell '", name, "'",
            suggestion(name, known));
    names.insert(name);
  }
  return names;
}

/// Before attention was one operator, files had no "int8_products", and named the tensors of its steps.
Json without_steps_of_attention(Json file, const Graph& graph) {
  const auto is_attention_or_step = [](const Node& node) {
    return node.as<Attention>() != nullptr || node.as<MatMul>() != nullptr;
  };
  if (file.contains("int8_products") || std::ranges::none_of(graph.nodes, is_attention_or_step)) return file;
  const std::vector<std::string> names = float_tensor_names(graph);
  for (const char* key : {"tensors", "gains", "offsets"}) {
    if (!file.contains(key) || !file[key].is_object()) continue;
    Json kept = Json::object();
    for (const auto& item : file[key].items()) {
      if (std::ranges::count(names, item.key()) > 0) kept[item.key()] = item.value();
    }
    file[key] = std::move(kept);
  }
  return file;
}

/// Files of earlier releases have no checksums.
void check_constants(const Json& file, const char* key, const Checksums& present) {
  if (const auto node = first_with_other_constants(read_field_or(file, key, Checksums(), as_checksums), present)) {
    fail("it belongs to other weights: those of '", *node, "' differ; calibrate this model and save its parameters");
  }
}

QuantPlan read_plan(const Json& file, const Graph& graph) {
  expect(file.is_object(), "an object", file);
  require(read_field(file, "version", as_number) == kPlanVersion, "it was written by a newer omforge");
  check_keys(file,
             {"version", "graph", "compensated_rounding", "weighted_rounding", "bias_correction", "skips_outliers",
              "layers", "tensors", "gains", "offsets", "checksums", "form", "other_checksums", "kept_channels",
              "packing", "int8_products", kSplitKey, "sum_levels"},
             "key");
  require(read_field(file, "graph", as_text) == structure_fingerprint(graph),
          "it belongs to another model, or to other weights; calibrate this one and save its parameters");

  check_constants(file, "checksums", constant_checksums(graph));
  if (read_field_or(file, "form", std::string(), as_text) == form_fingerprint(graph)) {
    check_constants(file, "other_checksums", other_checksums(graph));
  }

  const std::vector<std::string> tensors = float_tensor_names(graph);
  QuantPlan plan{.gains = {.factors = read_section(file, "gains", tensors, "tensor", as_numbers)},
                 .tensors = read_section(file, "tensors", tensors, "tensor", as_tensor_plan),
                 .layers = read_section(file, "layers", layer_names(graph), "layer", as_layer_plan),
                 .compensated_rounding = read_field_or(file, "compensated_rounding", false, as_flag),
                 .weighted_rounding = read_field_or(file, "weighted_rounding", false, as_flag),
                 .bias_correction = read_field_or(file, "bias_correction", false, as_flag),
                 .skips_outliers = read_field_or(file, "skips_outliers", false, as_flag)};
  if (file.contains("offsets")) plan.gains.offsets = read_section(file, "offsets", tensors, "tensor", as_numbers);
  if (file.contains("int8_products")) {
    plan.int8_products = read_field(file, "int8_products", [&](const Json& list) { return as_products(list, graph); });
  }
  if (file.contains("kept_channels")) {
    plan.compression.kept_channels = read_section(file, "kept_channels", layer_names(graph), "layer", as_channels);
  }
  if (file.contains("packing")) {
    plan.compression.packing = read_section(file, "packing", tensors, "layer or table", as_packed_weights);
  }
  if (file.contains("sum_levels")) {
    plan.sum_levels = read_section(file, "sum_levels", layer_names(graph), "layer", as_sum_levels);
  }
  const bool quantizes_activations = !plan.layers.empty() || !plan.tensors.empty();
  if (quantizes_activations) check_complete(plan, graph);
  return plan;
}

}  // namespace

std::string plan_to_json(const QuantPlan& plan, const Graph& graph) {
  Json layers = Json::object();
  for (const std::string& name : layer_names(graph)) {
    if (plan.layers.contains(name)) layers[name] = json_of(plan.layers.at(name));
  }
  Json tensors = Json::object();
  Json gains = Json::object();
  Json offsets = Json::object();
  for (const std::string& name : float_tensor_names(graph)) {
    if (plan.tensors.contains(name)) tensors[name] = json_of(plan.tensors.at(name));
    if (plan.gains.factors.contains(name)) gains[name] = plan.gains.factors.at(name);
    if (plan.gains.offsets.contains(name)) offsets[name] = plan.gains.offsets.at(name);
  }
  Json file{{"version", kPlanVersion},
            {"graph", structure_fingerprint(graph)},
            {"compensated_rounding", plan.compensated_rounding},
            {"weighted_rounding", plan.weighted_rounding},
            {"bias_correction", plan.bias_correction},
            {"skips_outliers", plan.skips_outliers},
            {"layers", layers},
            {"tensors", tensors},
            {"gains", gains},
            {"offsets", offsets},
            {"checksums", constant_checksums(graph)},
            {"form", form_fingerprint(graph)},
            {"other_checksums", other_checksums(graph)}};
  if (is_sequence_model(graph)) file["int8_products"] = plan.int8_products;
  if (graph.mixed_formats != MixedFormats::kAnywhere) file[kSplitKey] = true;
  if (!plan.compression.kept_channels.empty()) file["kept_channels"] = plan.compression.kept_channels;
  if (!plan.compression.packing.empty()) file["packing"] = json_of(plan.compression.packing);
  if (!plan.sum_levels.empty()) file["sum_levels"] = json_of(plan.sum_levels);
  return with_one_entry_per_line(file);
}

bool plan_file_has_split_layers(const std::string& path) {
  const Json file =
      Json::parse(read_text_file(path), /*cb=*/nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  return file.is_object() && file.contains(kSplitKey) && file.at(kSplitKey) == true;
}

QuantPlan read_plan_file(const std::string& path, const Graph& graph) {
  const std::string text = read_text_file(path);
  try {
    Json file = Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    return with_context(path, [&] { return read_plan(without_steps_of_attention(std::move(file), graph), graph); });
  } catch (const Json::exception& error) {
    fail_for_json(path, error);
  }
}

}  // namespace omf
