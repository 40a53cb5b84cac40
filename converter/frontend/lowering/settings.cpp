#include "converter/frontend/lowering/settings.h"

#include <set>

#include "support/text.h"

namespace omf {
namespace {

/// The inputs that a value depends on. There are none if so much lies between that they are no settings.
std::vector<const Port*> deciding_inputs(const Builder& b, ValueId value) {
  constexpr size_t kMostValues = 256;
  std::set<ValueId> seen;
  for (std::vector<ValueId> waiting{value}; !waiting.empty();) {
    const ValueId id = waiting.back();
    waiting.pop_back();
    const Node* node = seen.insert(id).second ? b.producer(id) : nullptr;
    if (node != nullptr) waiting.insert(waiting.end(), node->inputs.begin(), node->inputs.end());
    if (seen.size() > kMostValues) return {};
  }
  std::vector<const Port*> inputs;
  for (const Port& port : b.graph().inputs) {
    if (seen.contains(port.tensor)) inputs.push_back(&port);
  }
  return inputs;
}

ValueId before_reshapes(const Builder& b, ValueId value) {
  while (const Node* reshape = b.producer_of<Reshape>(value)) value = reshape->inputs[0];
  return value;
}

}  // namespace

std::optional<ForcedSetting> setting_that_gives(const Builder& b, ValueId condition, bool wanted) {
  ValueId source = before_reshapes(b, condition);
  std::string value = wanted ? "true" : "false";
  if (const Node* test = b.producer(source); test != nullptr && test->is(BinaryKind::kEqual) && wanted) {
    const size_t known_side = b.graph().constant(test->inputs[0]) != nullptr ? 0 : 1;
    const Tensor* known = b.graph().constant(test->inputs[known_side]);
    if (known == nullptr || known->type().is_real()) return std::nullopt;
    source = before_reshapes(b, test->inputs[1 - known_side]);
    value = cat(known->to_ints().front());
  }
  const auto input = std::ranges::find(b.graph().inputs, source, &Port::tensor);
  return input == b.graph().inputs.end() ? std::nullopt : std::optional(ForcedSetting(input->name, value));
}

std::string how_to_fix(const Builder& b, ValueId value) {
  constexpr int64_t kLargestSetting = 16;
  const std::vector<const Port*> inputs = deciding_inputs(b, value);
  const auto is_setting = [&](const Port* port) { return b.type(port->tensor).elements() <= kLargestSetting; };
  if (inputs.empty() || !std::ranges::all_of(inputs, is_setting))
    return "if a setting decides it, fix that input with --set-input NAME=VALUE";
  if (inputs.size() == 1 && b.type(inputs.front()->tensor).dtype == DType::kBool) {
    const std::string& name = inputs.front()->name;
    return cat("convert it once with --set-input ", name, "=true and once with --set-input ", name, "=false");
  }
  if (const auto setting = b.type(value).dtype == DType::kBool && b.type(value).elements() == 1
                               ? setting_that_gives(b, value, true)
                               : std::nullopt) {
    return cat("fix what decides it with --set-input ", setting->input, "=", setting->value, ", or another value");
  }
  std::vector<std::string> flags;
  flags.reserve(inputs.size());
  for (const Port* port : inputs) flags.push_back(cat("--set-input ", port->name, "=VALUE"));
  return cat("fix what decides it with ", join(flags, " "));
}

}  // namespace omf
