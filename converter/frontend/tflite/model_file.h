#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/bytes.h"
#include "format/schema/reading.h"
#include "tflite_generated.h"

namespace omf::tflite {

using reading::numbers_of;
using reading::text_of;

/// The tables of a list, which may be absent.
template <class Table>
std::vector<const Table*> items_of(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list) {
  return reading::list_of(list, [](const Table* table) { return table; });
}

/// Numbers of any width as int64.
template <class Number>
Shape ints_of(const flatbuffers::Vector<Number>* list) {
  const std::vector<Number> numbers = numbers_of(list);
  return {numbers.begin(), numbers.end()};
}

/// The root of a FlatBuffer, once every offset and length in it has been checked. Null if one is out of bounds.
template <class Root>
const Root* verified(const Bytes& buffer, const char* identifier) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  const size_t size = std::min<size_t>(buffer.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);  // Only weights lie beyond.
  // A table takes at least four bytes, unless it is shared, which could make a small file expand without bound.
  flatbuffers::Verifier verifier(buffer.data(), size, kMaxDepth, static_cast<flatbuffers::uoffset_t>(size / 4));
  return verifier.VerifyBuffer<Root>(identifier) ? flatbuffers::GetRoot<Root>(buffer.data()) : nullptr;
}

/// A subgraph whose indices have been checked.
struct Subgraph {
  const schema::Subgraph* table = nullptr;
  std::vector<const schema::Tensor*> tensors;
  std::vector<const schema::Operator*> operators;
  Shape inputs, outputs;

  /// The file's name for a tensor or, where names were stripped, one made from its index.
  std::string name_of(int64_t tensor) const;
};

/// A .tflite file that is safe to walk: the buffer is verified, and so are the indices of tensors, buffers and operator
/// kinds. Indices of subgraphs are checked by subgraph().
class ModelFile {
 public:
  explicit ModelFile(const Bytes& file);

  const Bytes& bytes() const { return file_; }
  const schema::Model& model() const { return *model_; }
  const Subgraph& subgraph(int64_t index) const;
  /// Empty for the buffer of a tensor that is computed. It may lie at any address.
  Bytes buffer(uint32_t index) const;

  schema::Builtin code_of(const schema::Operator& op) const;
  /// "CONV_2D", or the name of a custom operator.
  std::string name_of(const schema::Operator& op) const;

 private:
  Subgraph checked(const schema::Subgraph& table) const;

  Bytes file_;
  const schema::Model* model_;
  std::vector<const schema::OperatorKind*> kinds_;
  std::vector<const schema::Buffer*> buffers_;
  std::vector<Subgraph> subgraphs_;
};

}  // namespace omf::tflite
