#include "converter/frontend/tflite/metadata.h"

#include <algorithm>
#include <cmath>

#include "calibration/samples/npz.h"
#include "support/text.h"

namespace omf::tflite {
namespace {

std::optional<PixelNormalization> normalization_of(const schema::PortMetadata& port, const Shape& shape) {
  const bool is_picture = port.content() != nullptr && port.content()->kind_type() == schema::ContentKind::Picture;
  if (!is_picture || shape.size() != 4 || (shape.back() != 1 && shape.back() != 3)) return std::nullopt;
  for (const schema::Step* step : items_of(port.steps())) {
    const schema::Normalization* table = step->processing_as_Normalization();
    if (table == nullptr) continue;
    PixelNormalization found{.mean = numbers_of(table->mean()), .deviation = numbers_of(table->deviation())};
    const auto fits = [&](const std::vector<float>& values) {
      return values.size() == 1 || std::ssize(values) == shape.back();
    };
    require(fits(found.mean) && fits(found.deviation) &&
                std::ranges::all_of(found.mean, [](float mean) { return std::isfinite(mean); }) &&
                std::ranges::all_of(found.deviation, [](float value) { return std::isnormal(value) && value > 0; }),
            "its normalization does not fit the input");
    return found;
  }
  return std::nullopt;
}

/// The first list of labels is the default. Others are translations.
std::vector<std::string> labels_of(const ModelFile& file, const schema::PortMetadata& port) {
  constexpr int64_t kLargestLabelFile = 64 << 20;
  for (const schema::PackedFile* packed : items_of(port.files())) {
    if (packed->role() != schema::FileRole::AxisLabels && packed->role() != schema::FileRole::ValueLabels) continue;
    const std::string name = text_of(packed->name());
    const Bytes text =
        with_context(printable_name(name), [&] { return unzip_file(file.bytes(), name, kLargestLabelFile); });
    std::vector<std::string> labels = split_lines(text.view());
    for (std::string& label : labels) label = printable_name(trimmed(label));
    while (!labels.empty() && labels.back().empty()) labels.pop_back();
    return labels;
  }
  return {};
}

void apply_metadata(const ModelFile& file, const schema::Metadata& metadata, const Selection& selection,
                    ImportedModel& model) {
  const auto described = items_of(metadata.subgraphs());
  if (selection.entry.subgraph >= std::ssize(described)) return;
  const Subgraph& graph = file.subgraph(selection.entry.subgraph);
  const auto inputs = items_of(described[selection.entry.subgraph]->inputs());
  if (inputs.size() == 1 && graph.inputs.size() == 1 && model.graph.inputs.size() == 1) {
    model.normalization = normalization_of(*inputs.front(), model.graph.shape(model.graph.inputs.front().tensor));
  }
  const auto outputs = items_of(described[selection.entry.subgraph]->outputs());
  for (size_t index = 0; index < std::min(outputs.size(), graph.outputs.size()) && model.class_names.empty(); ++index) {
    const bool is_kept = std::ranges::count(selection.outputs, graph.outputs[index]) > 0;
    if (is_kept) model.class_names = labels_of(file, *outputs[index]);
  }
}

}  // namespace

void read_metadata(const ModelFile& file, const Selection& selection, ImportedModel& model) {
  for (const schema::Attachment* attachment : items_of(file.model().attachments())) {
    if (text_of(attachment->name()) != "TFLITE_METADATA") continue;
    try {
      const Bytes stored = file.buffer(attachment->buffer());
      const Bytes aligned = Bytes::copy_of(stored.data(), stored.size());
      const auto* metadata = verified<schema::Metadata>(aligned, "M001");
      require(metadata != nullptr, "it is damaged");
      apply_metadata(file, *metadata, selection, model);
    } catch (const Error& error) {
      model.notices.push_back(cat("not all of the model's metadata is used: ", error.what()));
    }
    return;
  }
}

}  // namespace omf::tflite
