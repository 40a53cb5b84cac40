#pragma once

#include <functional>

#include "converter/frontend/lowering/branches.h"
#include "converter/frontend/lowering/refusals.h"

namespace omf {

/// How many times a loop may be written out. More would make graphs that are slow to convert and to load, and that no
/// NPU compiles.
constexpr int64_t kMostUnrolledSteps = 1024;

struct TripInputs {
  Term index;  ///< An int64 scalar. It is a constant where the loop is unrolled.
  ValueIds carried;
  std::string label;  ///< To put in front of the names of its nodes.
  bool is_certain;    ///< Whether every run makes this trip, exactly once.
};

struct TripResults {
  ValueId goes_on;  ///< A bool scalar: whether another trip may follow.
  ValueIds carried;
  ValueIds rows;  ///< What this trip adds to the lists that the loop collects.
};

/// A loop as a source model has it. Among the carried values, a negative id stands for something that is no tensor.
struct SourceLoop {
  std::optional<Term> trips;  ///< An int64 scalar: the loop ends after so many trips, if not before.
  Term condition;             ///< A bool scalar: whether it makes its first trip.
  ValueIds carried;
  size_t lists = 0;  ///< How many rows a trip gives.
  /// Writes one trip. It may be called for trips that are then not used.
  std::function<TripResults(const TripInputs&)> write_trip;

  Refusals* refusals = nullptr;  ///< Where `write_trip` notes the nodes that it cannot import, if it does.
  int64_t max_trips = 0;         ///< The bound to give the loop, should it have none of its own.

  /// The most trips that `trips` allows, if that is known and within the limit.
  std::optional<int64_t> own_bound(const ImportBuilder& b) const;
};

struct LoopResults {
  ValueIds carried;
  ValueIds lists;  ///< Each with the trips on a new first axis, which is counted if the loop can end early.
};

/// Unrolls a loop where that is small, and otherwise makes it a Loop with a body.
LoopResults lower_loop(ImportBuilder& b, const SourceLoop& loop);

/// A loop that makes exactly `trips` trips, and carries the given values.
SourceLoop counted_loop(Builder& b, int64_t trips, ValueIds carried);
/// Index `index` of an axis, without that axis. The index is an int64 scalar that may be computed at run time.
ValueId pick_for_trip(Builder& b, ValueId x, int64_t axis, Term index);

}  // namespace omf
