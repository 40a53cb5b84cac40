#include "converter/frontend/tflite/sparse.h"

#include <algorithm>
#include <cstring>

#include "converter/frontend/tflite/model_file.h"
#include "optimizer/builder.h"

namespace omf::tflite {
namespace {

void check_sparse(bool valid) { require(valid, "the file is damaged: a sparse constant does not fit its shape"); }

Shape index_list(schema::IndexList kind, const void* table) {
  if (table == nullptr) return {};
  switch (kind) {
    case schema::IndexList::Int32List:
      return ints_of(static_cast<const schema::Int32List*>(table)->values());
    case schema::IndexList::Uint16List:
      return ints_of(static_cast<const schema::Uint16List*>(table)->values());
    case schema::IndexList::Uint8List:
      return ints_of(static_cast<const schema::Uint8List*>(table)->values());
    default:
      return {};
  }
}

/// One level of the tree, whose indices step through the dense tensor.
struct TreeLevel {
  int64_t length = 0, stride = 0;
};

std::vector<TreeLevel> tree_levels(const schema::Sparsity& sparsity, const Shape& shape) {
  const Shape order = ints_of(sparsity.axis_order());
  const Shape blocked = ints_of(sparsity.blocked_axes());
  const std::vector<const schema::SparseLevel*> tables = items_of(sparsity.levels());
  check_sparse(blocked.size() <= shape.size() && tables.size() == shape.size() + blocked.size());
  check_sparse(std::ranges::is_permutation(order, iota(std::ssize(tables))));

  Shape lengths = shape;
  Shape strides = strides_of(shape);
  for (const int64_t axis : blocked) {
    const int64_t block = tables[inverse(order)[lengths.size()]]->length();
    check_sparse(axis >= 0 && axis < std::ssize(shape) && block > 0 && lengths[axis] % block == 0);
    lengths.push_back(block);
    strides.push_back(strides[axis]);
    lengths[axis] /= block;
    strides[axis] *= block;
  }
  std::vector<TreeLevel> levels;
  levels.reserve(order.size());
  for (const int64_t axis : order) levels.push_back({.length = lengths[axis], .stride = strides[axis]});
  return levels;
}

/// From where the nodes of one level lie in the dense tensor to where their children do.
Shape children_of(const Shape& parents, const TreeLevel& level, const schema::SparseLevel& table, int64_t at_most) {
  Shape children;
  if (!table.is_compressed()) {
    check_sparse(std::ssize(parents) <= at_most / level.length);
    for (const int64_t parent : parents) {
      for (int64_t index = 0; index < level.length; ++index) children.push_back(parent + index * level.stride);
    }
    return children;
  }
  const Shape starts = index_list(table.row_starts_type(), table.row_starts());
  const Shape indices = index_list(table.indices_type(), table.indices());
  check_sparse(starts.size() == parents.size() + 1 && std::ranges::is_sorted(starts) && starts.front() == 0 &&
               starts.back() <= std::ssize(indices));
  for (size_t row = 0; row < parents.size(); ++row) {
    for (int64_t entry = starts[row]; entry < starts[row + 1]; ++entry) {
      check_sparse(indices[entry] >= 0 && indices[entry] < level.length);
      children.push_back(parents[row] + indices[entry] * level.stride);
    }
  }
  return children;
}

}  // namespace

Tensor densified(const Tensor& list, const schema::Sparsity& sparsity, const Shape& shape) {
  const std::vector<TreeLevel> levels = tree_levels(sparsity, shape);
  const std::vector<const schema::SparseLevel*> tables = items_of(sparsity.levels());
  Shape positions{0};
  for (size_t depth = 0; depth < levels.size(); ++depth) {
    positions = children_of(positions, levels[depth], *tables[depth], product(shape));
  }
  check_sparse(std::ssize(positions) <= list.elements());

  const TensorType type = list.type().with_shape(shape);
  const int64_t size = type.element_bytes();
  const auto fill = [&](uint8_t* out) {
    std::memset(out, 0, type.bytes());
    for (int64_t index = 0; index < std::ssize(positions); ++index) {
      std::memcpy(out + positions[index] * size, list.data<uint8_t>() + index * size, size);
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

}  // namespace omf::tflite
