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

}  // namespace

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
  std::vector<std::string> flags;
  flags.reserve(inputs.size());
  for (const Port* port : inputs) flags.push_back(cat("--set-input ", port->name, "=VALUE"));
  return cat("fix what decides it with ", join(flags, " "));
}

}  // namespace omf
