#include "converter/frontend/tflite/entry.h"

#include <algorithm>
#include <optional>

#include "support/text.h"

namespace omf::tflite {
namespace {

std::vector<Entry> entries_of(const ModelFile& file) {
  std::vector<Entry> entries;
  for (const schema::Signature* signature : items_of(file.model().signatures())) {
    entries.push_back({.subgraph = signature->subgraph(), .signature = signature});
  }
  if (entries.empty()) entries.emplace_back();
  return entries;
}

/// What users may call the tensors of an entry. A name stands for one tensor, and a signature's key for several.
using TensorsByName = std::map<std::string, Shape>;

void add_aliases(TensorsByName& names, const Subgraph& graph, const std::vector<const schema::Alias*>& aliases) {
  for (const schema::Alias* alias : aliases) {
    require(alias->tensor() < graph.tensors.size(), "the file is damaged: a signature has no tensor ", alias->tensor());
    names.emplace(text_of(alias->name()), Shape{alias->tensor()});
  }
}

TensorsByName input_names(const Subgraph& graph, const Entry& entry) {
  TensorsByName names;
  for (const int64_t tensor : graph.inputs) names.emplace(graph.name_of(tensor), Shape{tensor});
  if (entry.signature != nullptr) add_aliases(names, graph, items_of(entry.signature->inputs()));
  return names;
}

/// Where names clash, the model's own outputs come first.
TensorsByName output_names(const Subgraph& graph, const Entry& entry) {
  TensorsByName names;
  for (const int64_t tensor : graph.outputs) names.emplace(graph.name_of(tensor), Shape{tensor});
  if (entry.signature != nullptr) {
    add_aliases(names, graph, items_of(entry.signature->outputs()));
    names.emplace(text_of(entry.signature->key()), graph.outputs);
  }
  for (const schema::Operator* op : graph.operators) {
    for (const int64_t tensor : ints_of(op->outputs())) names.emplace(graph.name_of(tensor), Shape{tensor});
  }
  return names;
}

/// Nothing if the entry lacks one of the outputs. Unknown inputs are left for bind_shapes() to explain.
std::optional<Selection> resolve_names(const Subgraph& graph, const Entry& entry, const ImportOptions& options) {
  Selection selection{.entry = entry, .dimensions = options.dimensions};
  const TensorsByName outputs = output_names(graph, entry);
  for (const std::string& name : options.outputs) {
    if (!outputs.contains(name)) return std::nullopt;
    selection.outputs.insert(selection.outputs.end(), outputs.at(name).begin(), outputs.at(name).end());
  }
  if (options.outputs.empty()) selection.outputs = graph.outputs;
  const TensorsByName inputs = input_names(graph, entry);
  const auto tensor_name = [&](const std::string& name) {
    return inputs.contains(name) ? graph.name_of(inputs.at(name).front()) : name;
  };
  for (const auto& [name, shape] : options.shapes) selection.shapes[tensor_name(name)] = shape;
  for (const auto& [name, value] : options.fixed_inputs) selection.fixed_inputs[tensor_name(name)] = value;
  return selection;
}

bool has_all_inputs(const Subgraph& graph, const Selection& selection) {
  const TensorsByName inputs = input_names(graph, selection.entry);
  return std::ranges::all_of(selection.shapes, [&](const auto& given) { return inputs.contains(given.first); });
}

[[noreturn]] void refuse_outputs(const ModelFile& file, const std::vector<std::string>& wanted) {
  std::vector<std::string> known;
  for (const Entry& entry : entries_of(file)) {
    for (const auto& [name, tensors] : output_names(file.subgraph(entry.subgraph), entry)) known.push_back(name);
  }
  for (const std::string& name : wanted) {
    require(std::ranges::count(known, name) > 0, "--outputs names '", name,
            "', which is neither a tensor nor a signature of the model", suggestion(name, known));
  }
  fail("--outputs names tensors of several signatures; convert each into a container of its own");
}

}  // namespace

Selection select_entry(const ModelFile& file, const ImportOptions& options, std::vector<std::string>& notices) {
  const std::vector<Entry> entries = entries_of(file);
  std::optional<Selection> chosen;
  for (const Entry& entry : entries) {
    const Subgraph& graph = file.subgraph(entry.subgraph);
    std::optional<Selection> found = resolve_names(graph, entry, options);
    const bool fits_fully = found && has_all_inputs(graph, *found);
    if (fits_fully || !chosen) chosen = std::move(found);
    if (fits_fully) break;
  }
  if (!chosen) refuse_outputs(file, options.outputs);
  if (entries.size() > 1 && options.outputs.empty()) {
    std::vector<std::string> keys;
    keys.reserve(entries.size());
    for (const Entry& entry : entries) keys.push_back(printable_name(text_of(entry.signature->key())));
    notices.push_back(cat("of the signatures ", join(keys), ", this is '",
                          printable_name(text_of(chosen->entry.signature->key())),
                          "'; choose another by giving its name to --outputs"));
  }
  return *chosen;
}

}  // namespace omf::tflite
