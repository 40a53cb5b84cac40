#include "converter/frontend/lowering/loops.h"

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/lowering/loop_body.h"
#include "converter/frontend/lowering/settings.h"
#include "format/limits.h"

namespace omf {
namespace {

/// Writes out trip after trip, until the loop ends or a body turns out to be better.
class Unroller {
 public:
  Unroller(ImportBuilder& b, const SourceLoop& loop)
      : b_(b),
        loop_(loop),
        first_node_(std::ssize(b.graph().nodes)),
        bound_(loop.own_bound(b)),
        goes_on_(loop.condition),
        trips_made_(b, b.scalar(0, DType::kInt64)),
        carried_(loop.carried),
        rows_(loop.lists) {}

  LoopResults lower() {
    for (int64_t trip = 0; !bound_ || trip < *bound_; ++trip) {
      const Term runs = loop_.trips ? goes_on_ & (*loop_.trips > trip) : goes_on_;
      const std::optional<bool> known = known_truth(runs);
      if (known == false) break;
      if (!has_tried_body_ && (!known || is_too_large(trip))) {
        if (std::optional<LoopResults> results = try_body(known.has_value())) return *results;
      }
      if (!known && !bound_)
        refuse(cat("it ends at run time, with no bound on its trips (", how_to_fix(b_, runs.id()), ")"));
      if ((known ? trip + 1 : *bound_) > kMostUnrolledSteps)
        refuse(cat("it may make more than the ", kMostUnrolledSteps, " trips that can be unrolled"));
      write_trip(trip, runs, known.has_value());
    }
    return finish();
  }

 private:
  bool is_too_large(int64_t trip) const {
    constexpr int64_t kMostUnrolledNodes = 20'000;
    return bound_.value_or(trip + 1) > kMostUnrolledSteps ||
           std::ssize(b_.graph().nodes) - first_node_ > kMostUnrolledNodes;
  }

  /// Gives nothing if the loop cannot be a body, or if it is so small that running all its trips does no harm.
  std::optional<LoopResults> try_body(bool is_large) {
    has_tried_body_ = true;
    std::optional<LoopResults> results;
    Refusals none;
    objection_ = (loop_.refusals != nullptr ? *loop_.refusals : none).objection_to([&] {
      LoopBody body(b_, loop_);
      if (!is_large && body.is_harmless() && body.bound() <= kMostUnrolledSteps) {
        bound_ = body.bound();
      } else {
        results = body.add_loop();
      }
    });
    return objection_.empty() ? results : std::nullopt;
  }

  [[noreturn]] void refuse(const std::string& why_not_unrolled) const {
    unsupported(why_not_unrolled, ", and one body cannot serve all its trips: ", objection_,
                "; export it with fewer trips, or export one trip and loop in the app");
  }

  /// A trip that may not be due is run all the same, and then leaves the carried values as they are.
  void write_trip(int64_t trip, Term runs, bool is_certain) {
    const TripResults results = loop_.write_trip(
        {.index = trips_made_.like(trip), .carried = carried_, .label = cat("trip", trip), .is_certain = is_certain});
    carried_ = is_certain ? results.carried : select_results(b_, runs, results.carried, carried_);
    for (size_t list = 0; list < rows_.size(); ++list) rows_[list].push_back(results.rows[list]);
    goes_on_ = runs & Term(b_, results.goes_on);
    trips_made_ = trips_made_ + runs.cast(DType::kInt64);
  }

  LoopResults finish() {
    LoopResults results{.carried = carried_};
    const bool is_counted = b_.graph().constant(trips_made_.id()) == nullptr;
    for (const ValueIds& rows : rows_) {
      if (rows.empty()) unsupported("it makes no trip, so the shape of what it collects is unknown");
      const ValueId list = stack(b_, rows, 0);
      results.lists.push_back(is_counted ? b_.with_count(list, {.axis = 0, .count = trips_made_.id()}) : list);
    }
    return results;
  }

  ImportBuilder& b_;
  const SourceLoop& loop_;
  int64_t first_node_;
  std::optional<int64_t> bound_;
  bool has_tried_body_ = false;
  std::string objection_;  ///< Why the loop cannot be a body.

  Term goes_on_, trips_made_;
  ValueIds carried_;
  std::vector<ValueIds> rows_;  ///< Per list.
};

}  // namespace

std::optional<int64_t> SourceLoop::own_bound(const ImportBuilder& b) const {
  // Exporters write a while loop as one with an enormous trip count.
  const std::optional<int64_t> most = trips ? largest_value(b, trips->id()) : std::nullopt;
  return most && *most <= limits::kTrips ? std::optional(std::max<int64_t>(*most, 0)) : std::nullopt;
}

LoopResults lower_loop(ImportBuilder& b, const SourceLoop& loop) { return Unroller(b, loop).lower(); }

SourceLoop counted_loop(Builder& b, int64_t trips, ValueIds carried) {
  require(trips <= limits::kTrips, "it makes more than the limit of ", limits::kTrips, " trips");
  return {.trips = Term(b, b.constant(Tensor::of_ints({}, {trips}))),
          .condition = Term(b, b.scalar(1, DType::kBool)),
          .carried = std::move(carried)};
}

ValueId pick_for_trip(Builder& b, ValueId x, int64_t axis, Term index) {
  const Tensor* known = b.graph().constant(index.id());
  return known != nullptr ? pick_index(b, x, axis, known->to_ints().front()) : Term(b, x).gather(axis, index).id();
}

}  // namespace omf
