#include "converter/frontend/lowering/counts.h"

#include "converter/frontend/lowering/reductions.h"
#include "format/limits.h"

namespace omf {
namespace {

std::optional<int64_t> largest_element(const ImportBuilder& b, const Element& element, int depth);

std::optional<int64_t> largest_of_form(const ImportBuilder& b, const LinearForm& form, int depth) {
  const auto is_moderate = [](int64_t value) { return value >= -limits::kDimension && value <= limits::kDimension; };
  int64_t largest = form.constant;
  for (const auto& [element, factor] : form.factors) {
    // A count is at least 0, so taking it off cannot raise the sum.
    if (factor < 0 && b.capacity_of(element)) continue;
    const std::optional<int64_t> most = factor > 0 ? largest_element(b, element, depth) : std::nullopt;
    if (!most || !is_moderate(*most) || !is_moderate(factor) || !is_moderate(largest)) return std::nullopt;
    largest += factor * *most;
  }
  return largest;
}

/// An element is bounded if it is a count, or the minimum of some integers of which one is bounded.
std::optional<int64_t> largest_element(const ImportBuilder& b, const Element& element, int depth) {
  constexpr int kDeepestMinimum = 3;
  if (const auto capacity = b.capacity_of(element)) return capacity;
  const Node* node = b.producer(element.first);
  if (node == nullptr || depth == kDeepestMinimum || b.type(element.first).elements() != 1) return std::nullopt;
  const bool reduces_to_minimum = node->as<Reduce>() != nullptr && node->as<Reduce>()->kind == ReduceKind::kMin;
  if (!reduces_to_minimum && !node->is(BinaryKind::kMin)) return std::nullopt;
  std::optional<int64_t> least;
  for (const ValueId operand : node->inputs) {
    const int64_t candidates = std::min<int64_t>(b.type(operand).elements(), limits::kRank);
    for (int64_t position = 0; position < candidates; ++position) {
      const std::optional<int64_t> most = largest_of_form(b, linear_form(b, operand, position), depth + 1);
      if (most && (!least || *most < *least)) least = most;
    }
  }
  return least;
}

/// The least that a valid length can be.
int64_t shortest_length(const ImportBuilder& b, Term length) {
  const LinearForm form = linear_form(b, length.id());
  const auto adds_count = [&](const auto& term) { return term.second > 0 && b.capacity_of(term.first); };
  return std::ranges::all_of(form.factors, adds_count) ? form.constant : 0;
}

/// Zeros for `length` places, to which `updates` are written or added at `places`.
Term scatter_into_zeros(int64_t length, Term places, Term updates, ScatterMode mode = ScatterMode::kReplace) {
  Builder& b = places.builder();
  const ValueId zeros = b.broadcast(updates.like(0.0).id(), {length});
  return {b, b.add(ScatterElements{.mode = mode}, {zeros, places.id(), b.broadcast(updates.id(), places.shape())})};
}

struct Compaction {
  Term positions;  ///< At their capacity, with zeros in the spare ones.
  Term ranks;      ///< For each element, how many before it are true.
  Term count;
};

Compaction compact_mask(Term mask) {
  Builder& b = mask.builder();
  const int64_t length = mask.shape()[0];
  require(length <= limits::kFoldGrowth, "it selects from more than the limit of ", limits::kFoldGrowth, " elements");
  const Term ones = mask.cast(DType::kInt64);
  const Term ranks(b, b.add(CumSum{.exclusive = true}, {ones.id()}));
  // The false elements all go to one extra place, which is then cut off.
  const Term places = choose(mask, ranks, ranks.like(length));
  return {.positions = scatter_into_zeros(length + 1, places, index_ramp(b, length)).slice(0, 0, length),
          .ranks = ranks,
          .count = Term(b, lower_reduce(b, ReduceKind::kSum, ones.id(), {0})).reshape({})};
}

/// A vector in ascending order, and where each element came from. Equal ones keep their order.
std::vector<ValueId> sort_ascending(Term x) {
  return x.builder().add_all(TopK{.count = x.shape()[0], .largest = false}, {x.id()});
}

/// The positions of a matrix's rows in lexicographic order. Equal rows keep their order.
Term order_of_rows(Term rows) {
  constexpr int64_t kWidestRow = 256;  // Each column takes a sort.
  const int64_t width = rows.shape()[1];
  if (width > kWidestRow) unsupported("it compares slices of more than ", kWidestRow, " elements");
  Term order = index_ramp(rows.builder(), rows.shape()[0]);
  for (int64_t column = width - 1; column >= 0; --column) {
    const Term keys = rows.slice(1, column, 1).reshape(order.shape()).gather(0, order);
    order = order.gather(0, {rows.builder(), sort_ascending(keys)[1]});
  }
  return order;
}

/// Resolves a slice's bound, which may count from the end or lie outside the axis.
Term clamped_bound(Term bound, Term length) {
  const Term from_start = choose(bound < 0.0, bound + length, bound);
  return from_start.at_least(0.0).combine(BinaryKind::kMin, length);
}

/// The elements at `indices`, of which the spare ones may lie beyond the capacity.
ValueId gather_within_capacity(ImportBuilder& b, ValueId x, int64_t axis, Term indices) {
  return Term(b, x).gather(axis, indices.at_most(b.shape(x)[axis] - 1)).id();
}

void require_counted_only_along(ImportBuilder& b, ValueId x, int64_t axis) {
  const std::optional<CountedAxis> counted = b.counted_axis(x);
  if (counted && counted->axis != axis) unsupported("the lengths of two axes of one tensor would depend on the data");
}

}  // namespace

Term valid_length(ImportBuilder& b, ValueId x, int64_t axis) {
  const std::optional<CountedAxis> counted = b.counted_axis(x);
  return {b, counted && counted->axis == axis ? counted->count : b.constant(Tensor::of_ints({}, {b.shape(x)[axis]}))};
}

ValueId fill_spare(ImportBuilder& b, ValueId x, ValueId fill) {
  const std::optional<CountedAxis> counted = b.counted_axis(x);
  if (!counted) return x;
  const Term index = index_ramp(b, b.shape(x)[counted->axis], b.rank(x) - 1 - counted->axis);
  const Term is_valid = index < Term(b, counted->count);
  return choose(is_valid, {b, b.at_capacity(x)}, {b, fill}).id();
}

ValueId fill_spare_with(ImportBuilder& b, ValueId x, float fill) {
  return b.counted_axis(x) ? fill_spare(b, x, b.scalar(fill, b.type(x).dtype)) : x;
}

std::optional<int64_t> largest_value(const ImportBuilder& b, ValueId value, int64_t position) {
  return largest_of_form(b, linear_form(b, value, position), 0);
}

ValueId nonzero_positions(ImportBuilder& b, ValueId x) {
  const Term mask = Term(b, fill_spare_with(b, x, 0)).cast(DType::kBool).reshape({b.type(x).elements()});
  const Compaction compaction = compact_mask(mask);
  return b.with_count(compaction.positions.id(), {.axis = 0, .count = compaction.count.id()});
}

ValueId slice_between(ImportBuilder& b, ValueId x, int64_t axis, Term start, Term end) {
  int64_t capacity = b.shape(x)[axis];
  const LinearForm first = linear_form(b, start.id());
  const LinearForm span = linear_form(b, end.id()).plus(first, -1);
  const std::optional<CountedAxis> counted = b.counted_axis(x);
  const bool axis_is_counted = counted && counted->axis == axis;
  if (!axis_is_counted && span.is_constant() && span.constant >= 0 && span.constant <= capacity) {
    return Term(b, x).gather(axis, index_ramp(b, span.constant) + start).id();
  }

  require_counted_only_along(b, x, axis);
  const Term length = valid_length(b, x, axis);
  const LinearForm last = linear_form(b, end.id());
  // Padding and then cutting is the usual way to give detections a fixed length.
  const bool is_always_valid = first.is_constant() && last.is_constant() && 0 <= first.constant &&
                               first.constant <= last.constant && last.constant <= shortest_length(b, length);
  if (is_always_valid) return b.slice(b.at_capacity(x), axis, first.constant, last.constant - first.constant);

  const Term from = clamped_bound(start, length);
  const Term count = (clamped_bound(end, length) - from).at_least(0.0);
  // A tight capacity also lets a slice of one element, which would broadcast, be told from a longer one.
  if (span.is_constant() && span.constant >= 0) capacity = std::min(capacity, span.constant);
  if (last.is_constant() && last.constant >= 0) capacity = std::min(capacity, last.constant);
  if (first.is_constant() && first.constant < 0 && first.constant > -capacity) capacity = -first.constant;
  const ValueId whole = b.at_capacity(x);
  const bool starts_at_zero = first.is_constant() && first.constant == 0;
  const ValueId part = starts_at_zero ? b.slice(whole, axis, 0, capacity)
                                      : gather_within_capacity(b, whole, axis, index_ramp(b, capacity) + from);
  return b.with_count(part, {.axis = axis, .count = count.id()});
}

ValueId slice_in_steps(ImportBuilder& b, ValueId x, int64_t axis, Term start, Term end, int64_t step) {
  require(step != 0, "a step is zero");
  require_counted_only_along(b, x, axis);
  const int64_t capacity = b.shape(x)[axis];
  if (capacity == 0) return b.at_capacity(x);
  step = std::clamp(step, -capacity, capacity);
  const int64_t stride = std::abs(step);
  const Term length = valid_length(b, x, axis);
  // Going backward, a slice starts at the last element at most, and may end just before the first.
  const auto backward_bound = [&](Term bound, int64_t lowest) {
    return choose(bound < 0.0, bound + length, bound).at_least(lowest).combine(BinaryKind::kMin, length - 1.0);
  };
  const Term from = step > 0 ? clamped_bound(start, length) : backward_bound(start, 0);
  const Term distance = step > 0 ? clamped_bound(end, length) - from : from - backward_bound(end, -1);
  const Term count = (distance.at_least(0.0) + (stride - 1)) / stride;
  const Term indices = (index_ramp(b, ceil_div(capacity, stride)) * step + from).at_least(0.0);
  return b.with_count(gather_within_capacity(b, b.at_capacity(x), axis, indices), {.axis = axis, .count = count.id()});
}

ValueId concat_valid(ImportBuilder& b, ValueId first, ValueId second, int64_t axis) {
  require_counted_only_along(b, first, axis);
  require_counted_only_along(b, second, axis);
  const Term first_length = valid_length(b, first, axis);
  const Term count = first_length + valid_length(b, second, axis);
  const ValueId joined = b.concat({b.at_capacity(first), b.at_capacity(second)}, axis);
  const Term index = index_ramp(b, b.shape(joined)[axis]);
  const Term past_spare = index + (b.shape(first)[axis] - first_length);
  const ValueId packed = gather_within_capacity(b, joined, axis, choose(index < first_length, index, past_spare));
  return b.with_count(packed, {.axis = axis, .count = count.id()});
}

ValueId with_capacity(ImportBuilder& b, ValueId x, int64_t axis, int64_t capacity) {
  require_counted_only_along(b, x, axis);
  const ValueId whole = b.at_capacity(x);
  if (capacity <= b.shape(x)[axis]) return b.slice(whole, axis, 0, capacity);
  Pad pad{.before = Shape(b.rank(x), 0), .after = Shape(b.rank(x), 0)};
  pad.after[axis] = capacity - b.shape(x)[axis];
  return b.add(pad, {whole, b.scalar(0, b.type(x).dtype)});
}

std::optional<int64_t> differing_axis(const Shape& first, const Shape& second) {
  if (first.size() != second.size()) return std::nullopt;
  const auto [own, other] = std::ranges::mismatch(first, second);
  const bool is_the_only_one = own != first.end() && std::equal(own + 1, first.end(), other + 1);
  return is_the_only_one ? std::optional(own - first.begin()) : std::nullopt;
}

ValueId pack_valid(ImportBuilder& b, ValueId x) {
  const std::optional<CountedAxis> counted = b.counted_axis(x);
  if (!counted) return x;
  const AxisSplit split(b.shape(x), counted->axis);
  if (split.outer == 1 || b.type(x).elements() == 0) return b.at_capacity(x);
  const ValueId rows = b.reshape(b.at_capacity(x), {split.outer * split.length, split.inner});
  const Term place = index_ramp(b, split.outer * split.length);
  const Term count = Term(b, counted->count).at_least(1.0);
  const Term run_start = place / count * split.length;
  return b.reshape(gather_within_capacity(b, rows, 0, run_start + place % count), b.shape(x));
}

ValueId reshape_valid(ImportBuilder& b, ValueId x, const Shape& largest, int64_t axis) {
  const CountedAxis counted = b.counted_axis(x).value();
  const AxisSplit from(b.shape(x), counted.axis);
  const AxisSplit to(largest, axis);
  if (b.type(x).elements() == 0) return b.reshape(b.at_capacity(x), largest);
  // A whole factor is applied as such, so that the new count stays a known multiple of the old.
  Term count(b, counted.count);
  if (to.length != from.length)
    count = to.length % from.length == 0 ? count * (to.length / from.length) : count * to.length / from.length;

  ValueId elements = from.outer == to.outer ? b.at_capacity(x) : pack_valid(b, x);
  if (from.outer != to.outer && to.outer > 1) {
    const Term run_start = index_ramp(b, to.outer, 1) * count;
    const ValueId rows = b.reshape(elements, {to.outer * to.length, to.inner});
    elements = gather_within_capacity(b, rows, 0, run_start + index_ramp(b, to.length));
  }
  return b.with_count(b.reshape(elements, largest), {.axis = axis, .count = count.id()});
}

UniqueResults lower_unique(ImportBuilder& b, ValueId x, int64_t axis, bool ascending) {
  require_counted_only_along(b, x, axis);
  if (b.type(x).elements() == 0) unsupported("the input is empty");
  const AxisSplit split(b.shape(x), axis);
  const int64_t length = split.length;
  const Term valid_slices = valid_length(b, x, axis);
  // Spare slices become copies of the first, and so add no value of their own.
  const Term slices(b, b.counted_axis(x) ? fill_spare(b, x, b.slice(b.at_capacity(x), axis, 0, 1)) : x);
  const Term rows = Term(b, widen(b, slices.id()))
                        .reshape({split.outer, length, split.inner})
                        .transpose({1, 0, 2})
                        .reshape({length, split.outer * split.inner});
  const Term origins = order_of_rows(rows);
  const Term sorted = rows.gather(0, origins);

  // Equal slices now lie in runs.
  const Term previous = sorted.slice(0, 0, length - 1);
  const Term changes = (!equal(sorted.slice(0, 1, length - 1), previous)).cast(DType::kInt64);
  const Term differs = Term(b, lower_reduce(b, ReduceKind::kSum, changes.id(), {1})).reshape({length - 1}) > 0.0;
  const Term starts_run(b, b.concat({differs.like(1.0).reshape({1}).id(), differs.id()}, 0));
  const Compaction runs = compact_mask(starts_run);
  const Term run = runs.ranks + starts_run.cast(DType::kInt64) - 1.0;
  Term first_positions = origins.gather(0, runs.positions);
  Term occurrences = scatter_into_zeros(length, run, (origins < valid_slices).cast(DType::kInt64), ScatterMode::kAdd);
  Term inverse = scatter_into_zeros(length, origins, run);
  if (!ascending) {
    const Term index = index_ramp(b, length);
    const Term is_valid = index < runs.count;
    const Term order(b, sort_ascending(choose(is_valid, first_positions, index.like(length)))[1]);
    first_positions = first_positions.gather(0, order);
    occurrences = occurrences.gather(0, order);
    inverse = scatter_into_zeros(length, order, index).gather(0, inverse);
  }
  const ValueId distinct = runs.count.combine(BinaryKind::kMin, valid_slices).id();
  return {.values = b.with_count(slices.gather(axis, first_positions).id(), {.axis = axis, .count = distinct}),
          .first_positions = b.with_count(first_positions.id(), {.axis = 0, .count = distinct}),
          .occurrences = b.with_count(occurrences.id(), {.axis = 0, .count = distinct}),
          .inverse = b.with_count(inverse.id(), {.axis = 0, .count = valid_slices.id()})};
}

}  // namespace omf
