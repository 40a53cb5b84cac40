// Branches and loops. The core has neither, so their bodies are written out: once per branch, or once per trip.

#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/lowering/unrolled_cell.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using ValueIds = std::vector<ValueId>;

constexpr const char* kFixTheCondition = "fix the input that decides it with --set-input NAME=VALUE";

/// The value of a bool scalar, if it is known at conversion.
std::optional<bool> known_truth(Term condition) {
  const Tensor* known = condition.builder().graph().constant(condition.id());
  return known == nullptr ? std::nullopt : std::optional(known->to_ints().front() != 0);
}

/// For each result, one of two values that have both been computed.
ValueIds select_results(ImportBuilder& b, Term condition, const ValueIds& chosen, const ValueIds& otherwise) {
  ValueIds results;
  for (size_t index = 0; index < chosen.size(); ++index) {
    const auto describe = [&](ValueId id) { return Sequences::is_handle(id) ? "a sequence" : to_string(b.type(id)); };
    const ValueId first = chosen[index];
    const ValueId second = otherwise[index];
    if (Sequences::is_handle(first) || Sequences::is_handle(second) || b.type(first) != b.type(second)) {
      unsupported("a condition that is computed at run time makes result ", index, " either ", describe(first), " or ",
                  describe(second), "; ", kFixTheCondition);
    }
    results.push_back(select_tensor(b, condition, first, second));
  }
  return results;
}

Results branch(ImportBuilder& b, const SourceNode& node) {
  const auto then_branch = node.required<Subgraph>("then_branch");
  const auto else_branch = node.required<Subgraph>("else_branch");
  require(then_branch.outputs == node.wanted.size() && else_branch.outputs == node.wanted.size(),
          "a branch has the wrong number of outputs");
  const Term condition = Term(b, node[0]).reshape({});
  if (const auto known = known_truth(condition)) return (*known ? then_branch : else_branch).write_out({}, "");
  try {
    const ValueIds chosen = then_branch.write_out({}, "");
    return select_results(b, condition, chosen, else_branch.write_out({}, ""));
  } catch (const Subgraph::Refused&) {
    unsupported("its condition is computed at run time, so both branches are needed, and one cannot be converted; ",
                kFixTheCondition);
  }
}

void check_trips(int64_t trips) {
  if (trips > kMostUnrolledSteps) {
    unsupported("loops are unrolled, for up to ", kMostUnrolledSteps,
                " trips; bound it more tightly, or export one trip and loop in the app");
  }
}

std::string trip_label(int64_t trip) { return cat("trip", trip, "/"); }

/// Appends each of a trip's results, from `first` on, to its list.
void collect_results(const ValueIds& results, size_t first, std::vector<ValueIds>& lists) {
  for (size_t index = 0; index < lists.size(); ++index) {
    require(!Sequences::is_handle(results[first + index]), "a result of each trip must be a tensor");
    lists[index].push_back(results[first + index]);
  }
}

ValueId stack_trips(Builder& b, const ValueIds& trips, int64_t axis) {
  if (trips.empty()) unsupported("it makes no trip, so the shape of what it collects is unknown");
  return stack(b, trips, resolve_axis(axis, b.rank(trips.front()) + 1));
}

/// Where the condition is computed at run time, every trip runs, and those after the last leave the state as it is.
Results loop(ImportBuilder& b, const SourceNode& node) {
  enum Input : uint8_t { kTrips, kCondition, kFirstState };
  const auto body = node.required<Subgraph>("body");
  ValueIds state(node.inputs.begin() + std::min<int64_t>(kFirstState, std::ssize(node.inputs)), node.inputs.end());
  require(body.outputs > state.size() && std::ranges::count(state, kAbsent) == 0, "the body does not match the state");
  const Term yes(b, b.scalar(1, DType::kBool));
  const std::optional<Term> trips = node.has(kTrips) ? std::optional(Term(b, node[kTrips]).reshape({})) : std::nullopt;
  const int64_t most_trips = trips ? largest_value(b, trips->id()).value_or(INT64_MAX) : INT64_MAX;

  Term goes_on = node.has(kCondition) ? Term(b, node[kCondition]).reshape({}) : yes;
  Term trips_made(b, b.scalar(0, DType::kInt64));
  std::vector<ValueIds> collected(body.outputs - 1 - state.size());
  for (int64_t trip = 0; trip < most_trips; ++trip) {
    const Term runs = trips ? goes_on & (*trips > trip) : goes_on;
    const std::optional<bool> known = known_truth(runs);
    if (known == false) break;
    if (!known && most_trips == INT64_MAX) {
      unsupported("it ends at run time, and has no bound on its trips; export it with a constant trip count, or ",
                  kFixTheCondition);
    }
    check_trips(known ? trip + 1 : most_trips);
    ValueIds inputs{trips_made.like(trip).id(), yes.id()};
    inputs.insert(inputs.end(), state.begin(), state.end());
    const ValueIds results = body.write_out(inputs, trip_label(trip));
    const ValueIds next(results.begin() + 1, results.begin() + 1 + std::ssize(state));
    state = known ? next : select_results(b, runs, next, state);
    collect_results(results, 1 + state.size(), collected);
    require(!Sequences::is_handle(results[0]), "the body's condition must be a tensor");
    goes_on = runs & Term(b, results[0]).reshape({});
    trips_made = trips_made + runs.cast(DType::kInt64);
  }
  for (const ValueIds& list : collected) {
    const ValueId stacked = stack_trips(b, list, 0);
    state.push_back(known_truth(trips_made) ? stacked : b.with_count(stacked, {.axis = 0, .count = trips_made.id()}));
  }
  return state;
}

/// An attribute with one value for each of `count` scanned inputs or outputs.
Shape scan_attribute(const SourceNode& node, const char* name, size_t count) {
  Shape values = node.find<Shape>(name).value_or(Shape(count));
  require(values.size() == count, name, " has the wrong length");
  return values;
}

Results scan(ImportBuilder& b, const SourceNode& node) {
  const auto body = node.required<Subgraph>("body");
  const int64_t scanned_count = node.required<int64_t>("num_scan_inputs");
  ValueIds state = node.tensors();
  require(scanned_count >= 1 && scanned_count <= std::ssize(state), "num_scan_inputs is out of range");
  const ValueIds scanned(state.end() - scanned_count, state.end());
  state.resize(state.size() - scanned.size());
  require(body.outputs >= state.size(), "the body does not match the state");

  Shape axes = scan_attribute(node, "scan_input_axes", scanned.size());
  const Shape backwards = scan_attribute(node, "scan_input_directions", scanned.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    axes[index] = resolve_axis(axes[index], b.rank(scanned[index]));
    require(b.shape(scanned[index])[axes[index]] == b.shape(scanned[0])[axes[0]],
            "the scanned inputs differ in length");
  }
  const int64_t trips = b.shape(scanned[0])[axes[0]];
  check_trips(trips);
  std::vector<ValueIds> collected(body.outputs - state.size());
  for (int64_t trip = 0; trip < trips; ++trip) {
    ValueIds inputs = state;
    for (size_t index = 0; index < scanned.size(); ++index) {
      inputs.push_back(pick_index(b, scanned[index], axes[index], backwards[index] != 0 ? trips - 1 - trip : trip));
    }
    const ValueIds results = body.write_out(inputs, trip_label(trip));
    std::copy_n(results.begin(), state.size(), state.begin());
    collect_results(results, state.size(), collected);
  }

  const Shape output_axes = scan_attribute(node, "scan_output_axes", collected.size());
  const Shape prepends = scan_attribute(node, "scan_output_directions", collected.size());
  for (size_t index = 0; index < collected.size(); ++index) {
    if (prepends[index] != 0) std::ranges::reverse(collected[index]);
    state.push_back(stack_trips(b, collected[index], output_axes[index]));
  }
  return state;
}

Results sequence_map(Builder& /*b*/, const SourceNode& node) {
  const auto body = node.required<Subgraph>("body");
  const int64_t trips = std::ssize(node.sequence(0));
  check_trips(trips);
  std::vector<ValueIds> collected(body.outputs);
  for (int64_t trip = 0; trip < trips; ++trip) {
    ValueIds inputs;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const bool is_sequence = Sequences::is_handle(node.inputs[input]);
      require(!is_sequence || std::ssize(node.sequence(input)) == trips, "the sequences differ in length");
      inputs.push_back(is_sequence ? node.sequence(input)[trip] : node[input]);
    }
    collect_results(body.write_out(inputs, trip_label(trip)), 0, collected);
  }
  ValueIds handles;
  for (const ValueIds& list : collected) handles.push_back(node.sequences->add(list));
  return handles;
}

}  // namespace

ImportRules control_flow_rules() {
  return {
      {"If", 1, branch, "On a condition that is computed at run time, both branches run, and must give equal shapes"},
      {"Loop", kAnyNumber, loop, "Unrolled, for up to 1024 trips. One that ends at run time still runs them all"},
      {"Scan", kAnyNumber, scan, "Unrolled, for up to 1024 trips", 9},
      {"SequenceMap", kAnyNumber, sequence_map, "Unrolled, for up to 1024 items"},
  };
}

}  // namespace omf
