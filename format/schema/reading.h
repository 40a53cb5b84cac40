#pragma once

// What the readers of all format versions share.

#include <flatbuffers/flatbuffers.h>

#include <string>
#include <vector>

#include "format/serialize.h"

namespace omf::reading {

/// Refuses a file that uses something which was added to the format after this release.
template <class... Parts>
[[noreturn]] void too_new(const Parts&... what) {
  unsupported("the file is too new: it has ", what..., ", which this omforge does not know; update omforge");
}

/// Checks every offset and length in a graph segment, and gives its root.
template <class Root>
const Root& verified_root(const Bytes& graph) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  // A table takes at least four bytes, unless it is shared, which could make a small file expand without bound.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(graph.size() / 4);
  flatbuffers::Verifier verifier(graph.data(), graph.size(), kMaxDepth, max_tables);
  require(verifier.VerifyBuffer<Root>("OMFG"), "the graph is malformed");
  return *flatbuffers::GetRoot<Root>(graph.data());
}

/// One of our enums from the number in a file.
template <class Enum, class Found>
Enum known_value(Found found, const char* what) {
  const auto number = static_cast<int>(found);
  if (number > static_cast<int>(Enum::kLast)) too_new(what, " ", number);
  return static_cast<Enum>(number);
}

inline std::string text_of(const flatbuffers::String* found) { return found == nullptr ? "" : found->str(); }

template <class Number>
std::vector<Number> numbers_of(const flatbuffers::Vector<Number>* found) {
  std::vector<Number> values(found == nullptr ? 0 : found->size());
  // The verifier does not check that 8-byte elements are aligned.
  if (!values.empty()) std::memcpy(values.data(), found->Data(), values.size() * sizeof(Number));
  return values;
}

/// What `read` makes of each item of a list, which may be absent.
template <class Found, class Read>
auto list_of(const flatbuffers::Vector<flatbuffers::Offset<Found>>* found, const Read& read) {
  std::vector<decltype(read(found->Get(0)))> items;
  if (found == nullptr) return items;
  items.reserve(found->size());
  for (const Found* item : *found) items.push_back(read(item));
  return items;
}

/// A tensor at `offset` in the weights if it is a constant, and otherwise in the arena.
inline TensorSlot tensor_at(const TensorType& type, bool is_constant, uint64_t offset, const Bytes& weights) {
  if (!is_constant) return {type, {}, static_cast<int64_t>(offset)};
  type.validate();
  require(offset % kAlignment == 0 && offset <= weights.size() &&
              static_cast<uint64_t>(type.bytes() + kSlackBytes) <= weights.size() - offset,
          "a constant lies outside the weights");
  return {type, Tensor(type, weights.slice(offset, type.bytes()))};
}

/// Reads a graph of format version 1 as today's model, which is yet to be validated.
Model upgrade_version1(const Segments& segments);

}  // namespace omf::reading
