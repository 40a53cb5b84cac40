#include "optimizer/soc.h"

#include <array>
#include <nlohmann/json.hpp>

#include "optimizer/text.h"

namespace omf {
namespace {

using nlohmann::json;

constexpr std::array<std::pair<const char*, const char*>, 2> kBuiltIn{{
    {
        "cpu",
#include "cpu.json.inc"
    },
    {
        "npu310",
#include "npu310.json.inc"
    },
}};

/// What a limit is measured on. An operator without windows has ones of size 1.
struct Extents {
  Window rows, cols;
  Shape input;
};

struct Limit {
  const char* key;
  const char* noun;
  int64_t (*measure)(const Extents&);
};

constexpr std::array<Limit, 8> kLimits{{
    {"max_kernel", "kernel size", [](const Extents& e) { return std::max(e.rows.size, e.cols.size); }},
    {"max_window", "window area", [](const Extents& e) { return e.rows.size * e.cols.size; }},
    {"max_stride", "stride", [](const Extents& e) { return std::max(e.rows.stride, e.cols.stride); }},
    {"max_dilation", "dilation", [](const Extents& e) { return std::max(e.rows.dilation, e.cols.dilation); }},
    {"max_pad", "padding",
     [](const Extents& e) {
       return std::max({e.rows.pad_before, e.rows.pad_after, e.cols.pad_before, e.cols.pad_after});
     }},
    {"max_height", "input height", [](const Extents& e) { return e.input.size() == 4 ? e.input[1] : 1; }},
    {"max_width", "input width", [](const Extents& e) { return e.input.size() == 4 ? e.input[2] : 1; }},
    {"max_rank", "rank", [](const Extents& e) { return static_cast<int64_t>(e.input.size()); }},
}};

Extents extents_of(const Graph& graph, const Node& node) {
  Extents extents{{}, {}, graph.shape(node.inputs[0])};
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.rows; }) {
          extents.rows = op.rows;
          extents.cols = op.cols;
        }
      },
      node.op);
  return extents;
}

void check_keys(const json& object, const std::vector<std::string>& known, const char* what) {
  require(object.is_object(), "expected an object of ", what, "s");
  for (const auto& item : object.items()) {
    if (std::ranges::find(known, item.key()) == known.end())
      fail("unknown ", what, " '", item.key(), "'", suggestion(item.key(), known));
  }
}

OperatorSupport parse_support(const json& entry) {
  std::vector<std::string> keys{"int8"};
  for (const Limit& limit : kLimits) keys.emplace_back(limit.key);
  check_keys(entry, keys, "limit");
  OperatorSupport support{entry.value("int8", false)};
  for (const Limit& limit : kLimits) {
    if (entry.contains(limit.key)) support.limits[limit.key] = entry[limit.key].get<int64_t>();
  }
  return support;
}

Soc parse_soc(const std::string& text) try {
  const json profile = json::parse(text);
  check_keys(profile, {"name", "description", "npu"}, "key");
  Soc soc{profile.at("name"), profile.value("description", ""), profile.contains("npu")};
  if (!soc.has_npu) return soc;
  const json& npu = profile["npu"];
  check_keys(npu, {"float", "operators"}, "key");
  soc.half_precision = npu.at("float") == "fp16";
  require(soc.half_precision || npu["float"] == "fp32", R"("float" must be "fp16" or "fp32")");
  check_keys(npu.at("operators"), operator_names(), "operator");
  for (const auto& item : npu["operators"].items()) soc.operators[item.key()] = parse_support(item.value());
  return soc;
} catch (const json::exception& error) {
  fail(error.what());
}

}  // namespace

std::vector<std::string> Soc::objections(const Graph& graph, const Node& node) const {
  std::vector<std::string> found;
  const auto lacks = [&](const char* op) {
    if (!operators.contains(op)) found.push_back(cat(name, " has no ", op));
    return !operators.contains(op);
  };
  const Activation* fused = node.is_layer()                ? &as_layer(node.op)->activation
                            : node.as<Binary>() != nullptr ? &node.as<Binary>()->activation
                                                           : nullptr;
  if (fused != nullptr && !fused->is_identity()) lacks(name_of(fused->kind));
  if (lacks(name_of(node.op))) return found;
  for (const ValueId id : {node.inputs[0], node.output()}) {
    if (graph.type(id).is_real()) continue;
    found.push_back(cat("the NPU does not compute on ", name_of(graph.type(id).dtype)));
    break;
  }
  const OperatorSupport& support = operators.at(name_of(node.op));
  if (graph.is_integer_layer(node) && !support.int8) found.push_back(cat(name, " has no INT8 ", name_of(node.op)));
  for (const auto& [key, noun, measure] : kLimits) {
    const auto limit = support.limits.find(key);
    if (limit == support.limits.end()) continue;
    const int64_t actual = measure(extents_of(graph, node));
    if (actual > limit->second) found.push_back(cat(noun, " ", actual, " is above the NPU's limit of ", limit->second));
  }
  return found;
}

bool Soc::allows_int8(const Node& layer) const {
  return !has_npu || !layer.cpu_reason.empty() || operators.at(name_of(layer.op)).int8;
}

std::vector<std::string> built_in_socs() {
  std::vector<std::string> names;
  names.reserve(kBuiltIn.size());
  for (const auto& [name, text] : kBuiltIn) names.emplace_back(name);
  return names;
}

Soc load_soc(const std::string& name_or_path) {
  for (const auto& [name, text] : kBuiltIn) {
    if (lowercase(name_or_path) == name) return parse_soc(text);
  }
  if (!lowercase(name_or_path).ends_with(".json")) {
    fail_as(ErrorKind::kUsage, "unknown SoC '", name_or_path, "' (known: ", join(built_in_socs()),
            ", or a .json profile)", suggestion(name_or_path, built_in_socs()));
  }
  const std::string text = read_text_file(name_or_path);
  return with_context(name_or_path, [&] { return parse_soc(text); });
}

}  // namespace omf
