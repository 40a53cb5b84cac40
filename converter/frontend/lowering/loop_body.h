#pragma once

#include "converter/frontend/lowering/loops.h"

namespace omf {

/// One trip, written so that it serves for all.
///
/// It starts from the hope that no carried value changes, since a weight or a shape that a loop merely hands on has to
/// stay a constant. A value that does change becomes an input of the body, one whose length changes gets a counted
/// axis, and the trip is written again until its results match its inputs.
class LoopBody {
 public:
  /// Throws if no one trip can serve for all.
  LoopBody(ImportBuilder& b, const SourceLoop& loop);

  /// The most trips that the loop is to make.
  int64_t bound() const { return bound_.value_or(loop_.max_trips); }
  /// Whether the loop has a bound of its own, and making that many trips in vain would do no harm.
  bool is_harmless() const;
  LoopResults add_loop();

 private:
  struct Carried {
    ValueId initial;
    bool changes = false;
    std::optional<int64_t> axis;                  ///< On which its length changes.
    int64_t growth = 0;                           ///< By how much it grows there in a trip.
    ValueId elements = kAbsent, count = kAbsent;  ///< The inputs of the body that hold it.
  };

  /// Gives whether the trip that it wrote is the final one.
  bool write_trip();
  ValueId add_inputs(Carried& value);
  /// Gives whether `value` allowed for a trip that turns `given` into `next`, and widens it if not.
  bool allows_for(Carried& value, ValueId given, ValueId next);
  int64_t capacity_of(const Carried& value) const;
  /// By how much a trip lengthens a counted value, if that is the same in every trip.
  std::optional<int64_t> steady_growth(const Carried& value, ValueId next) const;

  std::optional<int64_t> bound_by_condition(ValueId condition, int depth) const;
  /// The first value and the step of an element that rises evenly from trip to trip.
  std::optional<std::pair<int64_t, int64_t>> progression_of(const Element& element) const;
  /// The nodes that cannot run once for all trips, in front of the loop.
  NodeList nodes_of_each_trip(const ValueIds& inputs, const ValueIds& outputs) const;
  /// The results of the Loop as those of the source's loop.
  LoopResults with_counts(const ValueIds& results);

  ImportBuilder& b_;
  const SourceLoop& loop_;
  std::optional<int64_t> bound_;
  bool has_read_condition_ = false;
  std::vector<Carried> carried_;

  // Of the trip that was written last.
  int64_t first_node_ = 0;
  ValueId index_ = kAbsent;
  TripResults trip_{};
};

}  // namespace omf
