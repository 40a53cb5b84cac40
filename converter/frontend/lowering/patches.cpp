#include "converter/frontend/lowering/patches.h"

#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/term.h"
#include "format/limits.h"

namespace omf {
namespace {

/// [taps, positions]: the index within one channel that each tap reads, or -1 for padding.
Term patch_sources(Builder& b, const std::vector<TapTable>& tables, const Shape& lengths, bool column_major) {
  require(product(lengths) <= limits::kFoldGrowth, "a channel is above the limit of ", limits::kFoldGrowth,
          " elements");
  Term numbers = index_ramp(b, product(lengths));
  if (column_major) {
    const Shape axes = iota(std::ssize(lengths));
    numbers = numbers.reshape({lengths.rbegin(), lengths.rend()}).transpose({axes.rbegin(), axes.rend()});
  }
  Shape shape{1, 1};
  shape.insert(shape.end(), lengths.begin(), lengths.end());
  const Term patches(b, extract_patches(b, numbers.reshape(shape).id(), tables, -1));
  return patches.reshape({patches.shape()[2], patches.shape()[3]});
}

}  // namespace

TapTable tap_table(const Window& window, int64_t length, bool transposed) {
  TapTable table{.taps = window.size,
                 .positions = transposed ? window.transposed_extent(length) : window.output_extent(length)};
  require(table.positions <= limits::kFoldGrowth / table.taps, "the windows of an axis hold more than the limit of ",
          limits::kFoldGrowth, " elements");
  for (int64_t tap = 0; tap < table.taps; ++tap) {
    const int64_t offset = tap * window.dilation - window.pad_before;
    for (int64_t position = 0; position < table.positions; ++position) {
      const bool falls_between = transposed && (position - offset) % window.stride != 0;
      const int64_t source = transposed ? (position - offset) / window.stride : position * window.stride + offset;
      table.sources.push_back(falls_between || source < 0 || source >= length ? length : source);
    }
  }
  return table;
}

std::vector<TapTable> tap_tables(const std::vector<Window>& windows, const Shape& lengths, bool transposed) {
  std::vector<TapTable> tables;
  tables.reserve(windows.size());
  for (const Window& window : windows) tables.push_back(tap_table(window, lengths.at(tables.size()), transposed));
  return tables;
}

Shape with_positions(Shape leading, const std::vector<TapTable>& tables) {
  for (const TapTable& table : tables) leading.push_back(table.positions);
  return leading;
}

ValueId gather_taps(Builder& b, ValueId x, int64_t axis, const TapTable& table, float fill) {
  if (std::ranges::count(table.sources, b.shape(x)[axis]) > 0) {
    Pad one_more{.before = Shape(b.rank(x)), .after = Shape(b.rank(x))};
    one_more.after[axis] = 1;
    x = b.add(one_more, {x, b.scalar(fill, b.type(x).dtype)});
  }
  return b.add(Gather{{axis}}, {x, b.constant(Tensor::of_ints({table.taps, table.positions}, table.sources))});
}

ValueId extract_patches(Builder& b, ValueId x, const std::vector<TapTable>& tables, float fill) {
  const Shape input = b.shape(x);
  const int64_t axes = std::ssize(tables);
  for (int64_t axis = axes - 1; axis >= 0; --axis) x = gather_taps(b, x, 2 + axis, tables[axis], fill);
  // Taps and positions now alternate.
  Shape order{0, 1};
  for (const int64_t first : {2, 3}) {
    for (int64_t axis = 0; axis < axes; ++axis) order.push_back(first + 2 * axis);
  }
  const Term sorted = Term(b, x).transpose(order);
  const Shape& shape = sorted.shape();
  return sorted.reshape({input[0], input[1], product(shape, 2, 2 + axes), product(shape, 2 + axes)}).id();
}

ValueId sum_patches(Builder& b, ValueId patches, const std::vector<TapTable>& tables, const Shape& lengths) {
  const Shape& shape = b.shape(patches);
  const int64_t channels = shape[0] * shape[1];
  const int64_t pixels = product(lengths);
  const Term sources = patch_sources(b, tables, lengths, false);
  require(sources.shape() == Shape{shape[2], shape[3]}, "the number of patches does not match the picture");
  const int64_t values = product(sources.shape());
  // An index of -1 is the last row, which collects the padding.
  const ValueId zeros = b.broadcast(b.scalar(0), {pixels + 1, channels});
  const Term updates = Term(b, patches).reshape({channels, values}).transpose({1, 0});
  const Term sums(b, b.add(ScatterND{ScatterMode::kAdd}, {zeros, sources.reshape({values, 1}).id(), updates.id()}));
  Shape result{shape[0], shape[1]};
  result.insert(result.end(), lengths.begin(), lengths.end());
  return sums.slice(0, 0, pixels).transpose({1, 0}).reshape(result).id();
}

ValueId convolve_patches(ImportBuilder& b, ValueId patches, ValueId weights, ValueId bias, int64_t groups) {
  const Shape& shape = b.shape(patches);
  const int64_t outputs = b.shape(weights)[0];
  const int64_t depth = product(b.shape(weights), 1);
  require(groups >= 1 && outputs % groups == 0 && shape[1] % groups == 0 && shape[1] / groups == b.shape(weights)[1],
          "the input has ", shape[1], " channels, which do not fit the weights and ", groups, " groups");
  const Term columns = Term(b, patches).reshape({shape[0], groups, depth, shape[3]});
  const Term rows = Term(b, weights).reshape({groups, outputs / groups, depth});
  const auto multiply = [&] {
    if (groups > 1 || b.graph().constant(weights) == nullptr)
      return Term(b, b.add(MatMul{}, {rows.id(), columns.id()}));
    // With the constant on the right it is a layer, which can be quantized.
    const ValueId matrix = rows.transpose({0, 2, 1}).id();
    b.pass_scales(weights, matrix);
    return Term(b, lower_matmul(b, columns.transpose({0, 1, 3, 2}).id(), matrix)).transpose({0, 1, 3, 2});
  };
  const Term sums = multiply().reshape({shape[0], outputs, shape[3]});
  return bias == kAbsent ? sums.id() : (sums + Term(b, bias).reshape({outputs, 1})).id();
}

ValueId positions_of_maxima(Builder& b, ValueId x, const std::vector<TapTable>& tables, bool column_major) {
  const Shape& shape = b.shape(x);
  const Shape lengths(shape.begin() + 2, shape.end());
  const ValueId patches = extract_patches(b, b.cast(x, DType::kFloat32), tables, -kInfinity);
  const Term best_tap(b, b.add_all(TopK{.axis = 2}, {patches})[1]);
  const int64_t positions = b.shape(patches)[3];
  const Term entry = best_tap * positions + index_ramp(b, positions);
  const Term sources = patch_sources(b, tables, lengths, column_major);
  const Term within_channel = sources.reshape({product(sources.shape())}).gather(0, entry);
  const Term channel_start = index_ramp(b, shape[0] * shape[1]).reshape({shape[0], shape[1], 1, 1}) * product(lengths);
  return (within_channel + channel_start).reshape(with_positions({shape[0], shape[1]}, tables)).id();
}

}  // namespace omf
