#include "converter/frontend/tflite/model_file.h"

#include "format/limits.h"

namespace omf::tflite {

std::string Subgraph::name_of(int64_t tensor) const {
  const std::string name = text_of(tensors[tensor]->name());
  return name.empty() ? cat("tensor_", tensor) : name;
}

ModelFile::ModelFile(const Bytes& file)
    : file_(file), model_(verified<schema::Model>(file, schema::ModelIdentifier())) {
  require(model_ != nullptr, "not a TFLite model, or one that is damaged or cut short; export or copy it again");
  constexpr uint32_t kSchemaVersion = 3;  // That of every release since 2017.
  if (model_->version() != kSchemaVersion) {
    unsupported("TFLite's schema version ", model_->version(), " is not supported, only version ", kSchemaVersion);
  }
  kinds_ = items_of(model_->kinds());
  buffers_ = items_of(model_->buffers());
  size_t operators = 0;
  for (const schema::Subgraph* table : items_of(model_->subgraphs())) {
    subgraphs_.push_back(checked(*table));
    operators += subgraphs_.back().operators.size();
    require(operators <= limits::kNodes, "the model has more than the limit of ", limits::kNodes, " nodes");
  }
  require(!subgraphs_.empty(), "the model has no graph; export it again");
}

Subgraph ModelFile::checked(const schema::Subgraph& table) const {
  Subgraph graph{.table = &table,
                 .tensors = items_of(table.tensors()),
                 .operators = items_of(table.operators()),
                 .inputs = ints_of(table.inputs()),
                 .outputs = ints_of(table.outputs())};
  const auto check_tensors = [&](const Shape& indices, int64_t lowest) {
    for (const int64_t index : indices) {
      require(index >= lowest && index < std::ssize(graph.tensors), "the file is damaged: it has no tensor ", index);
    }
  };
  check_tensors(graph.inputs, 0);
  check_tensors(graph.outputs, 0);
  for (const schema::Operator* op : graph.operators) {
    require(op->kind() < kinds_.size(), "the file is damaged: it has no operator code ", op->kind());
    check_tensors(ints_of(op->inputs()), kAbsent);
    check_tensors(ints_of(op->outputs()), 0);
  }
  return graph;
}

const Subgraph& ModelFile::subgraph(int64_t index) const {
  require(index >= 0 && index < std::ssize(subgraphs_), "the file is damaged: it has no subgraph ", index);
  return subgraphs_[index];
}

Bytes ModelFile::buffer(uint32_t index) const {
  if (index == 0 && buffers_.empty()) return {};
  require(index < buffers_.size(), "the file is damaged: it has no buffer ", index);
  const schema::Buffer& table = *buffers_[index];
  if (table.data() != nullptr && table.data()->size() > 0) {
    return file_.slice(table.data()->data() - file_.data(), table.data()->size());
  }
  if (table.offset() <= 1) return {};  // Writers leave a 1 where there is no data.
  require(table.offset() <= file_.size() && table.size() <= file_.size() - table.offset(),
          "the file is cut short: some weights lie beyond its end");
  return file_.slice(table.offset(), table.size());
}

schema::Builtin ModelFile::code_of(const schema::Operator& op) const {
  const schema::OperatorKind& kind = *kinds_[op.kind()];
  return std::max(kind.code(), static_cast<schema::Builtin>(kind.short_code()));
}

std::string ModelFile::name_of(const schema::Operator& op) const {
  const schema::Builtin code = code_of(op);
  if (code == schema::Builtin::CUSTOM) return text_of(kinds_[op.kind()]->custom_name());
  const std::string name = schema::EnumNameBuiltin(code);
  return name.empty() ? cat("builtin operator ", static_cast<int32_t>(code)) : name;
}

}  // namespace omf::tflite
