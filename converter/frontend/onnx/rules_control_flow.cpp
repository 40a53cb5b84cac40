// Branches and loops. lowering/branches.h and lowering/loops.h decide whether they are written out or run as bodies.

#include "converter/frontend/lowering/loops.h"
#include "converter/frontend/lowering/settings.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

Term truth_of(Builder& b, ValueId condition) {
  require(!Sequences::is_handle(condition) && b.type(condition).dtype == DType::kBool, "a condition must be a bool");
  return Term(b, condition).reshape({});
}

struct WrittenBranch {
  std::optional<ValueIds> results;  ///< Absent if a refusal has left one unknown.
  bool is_sound = false;            ///< Nothing in it was refused.
  bool is_invalid = false;          ///< It has a node that no runtime could run, and none that only we refuse.
};

WrittenBranch write_branch(const Subgraph& branch) {
  const Refusals::Counts before = branch.refusals->counts();
  WrittenBranch written;
  try {
    written.results = branch.write_out({}, "");
  } catch (const Refusals::Noted&) {
    written.results.reset();
  }
  const Refusals::Counts after = branch.refusals->counts();
  const int refused = after.all - before.all;
  written.is_sound = written.results && refused == 0;
  written.is_invalid = refused > 0 && refused == after.invalid - before.invalid;
  return written;
}

Results branch(ImportBuilder& b, const SourceNode& node) {
  const auto then_branch = node.required<Subgraph>("then_branch");
  const auto else_branch = node.required<Subgraph>("else_branch");
  require(then_branch.outputs == node.wanted.size() && else_branch.outputs == node.wanted.size(),
          "a branch has the wrong number of outputs");
  const Term condition = truth_of(b, node[0]);
  if (const auto known = known_truth(condition)) return (*known ? then_branch : else_branch).write_out({}, "");

  const int64_t first_node = std::ssize(b.graph().nodes);
  WrittenBranch chosen = write_branch(then_branch);
  WrittenBranch otherwise = write_branch(else_branch);
  // At the shapes that were given, one branch may be unable to run at all, as that for another sample rate often is.
  const bool has_one_way = (chosen.is_sound && otherwise.is_invalid) || (otherwise.is_sound && chosen.is_invalid);
  if (has_one_way && then_branch.is_in_main_graph) {
    if (const auto setting = setting_that_gives(b, condition.id(), chosen.is_sound)) throw ForcedSetting(*setting);
  }
  if (!chosen.results || !otherwise.results) {
    unsupported("its condition is computed at run time, so both branches are needed, and one cannot be converted; ",
                how_to_fix(b, condition.id()));
  }
  // A result that nothing reads need not have one shape.
  for (size_t output = 0; output < node.wanted.size(); ++output) {
    if (!node.wants(output)) (*otherwise.results)[output] = (*chosen.results)[output] = kAbsent;
  }
  return lower_branches(b, condition, *chosen.results, *otherwise.results, first_node);
}

/// Divides what a body gives, from `first` on, into the values that it carries and its rows.
TripResults trip_results(Term goes_on, const ValueIds& outputs, int64_t first, int64_t carried) {
  const auto first_row = outputs.begin() + first + carried;
  require(std::none_of(first_row, outputs.end(), Sequences::is_handle), "a result of each trip must be a tensor");
  return {.goes_on = goes_on.id(), .carried = {outputs.begin() + first, first_row}, .rows = {first_row, outputs.end()}};
}

Results loop(ImportBuilder& b, const SourceNode& node) {
  enum Input : uint8_t { kTrips, kCondition, kFirstCarried };
  const auto body = node.required<Subgraph>("body");
  const ValueIds carried(node.inputs.begin() + std::min<int64_t>(kFirstCarried, std::ssize(node.inputs)),
                         node.inputs.end());
  require(body.outputs > carried.size() && std::ranges::count(carried, kAbsent) == 0,
          "the body does not match the state");
  const Term yes(b, b.scalar(1, DType::kBool));
  const auto write_trip = [&](const TripInputs& trip) {
    ValueIds inputs{trip.index.id(), yes.id()};
    inputs.insert(inputs.end(), trip.carried.begin(), trip.carried.end());
    const ValueIds outputs = body.write_out(inputs, trip.label);
    return trip_results(truth_of(b, outputs.front()), outputs, 1, std::ssize(carried));
  };
  LoopResults results = lower_loop(
      b,
      {.trips = node.has(kTrips) ? std::optional(Term(b, node[kTrips]).reshape({}).cast(DType::kInt64)) : std::nullopt,
       .condition = node.has(kCondition) ? truth_of(b, node[kCondition]) : yes,
       .carried = carried,
       .lists = body.outputs - 1 - carried.size(),
       .write_trip = write_trip,
       .refusals = body.refusals,
       .max_trips = body.max_trips});
  results.carried.insert(results.carried.end(), results.lists.begin(), results.lists.end());
  return results.carried;
}

/// An attribute with one value for each of `count` scanned inputs or outputs.
Shape scan_attribute(const SourceNode& node, const char* name, size_t count) {
  Shape values = node.find<Shape>(name).value_or(Shape(count));
  require(values.size() == count, name, " has the wrong length");
  return values;
}

/// Moves the trips from the first axis to another, in their order or backwards.
ValueId arrange_trips(Builder& b, ValueId list, int64_t axis, bool backwards) {
  const int64_t trips = b.shape(list).front();
  Shape order = iota(b.rank(list));
  std::rotate(order.begin(), order.begin() + 1, order.begin() + 1 + resolve_axis(axis, b.rank(list)));
  return b.transpose(backwards ? b.slice(list, 0, trips - 1, trips, -1) : list, order);
}

Results scan(ImportBuilder& b, const SourceNode& node) {
  const auto body = node.required<Subgraph>("body");
  const int64_t scanned_count = node.required<int64_t>("num_scan_inputs");
  ValueIds carried = node.tensors();
  require(scanned_count >= 1 && scanned_count <= std::ssize(carried), "num_scan_inputs is out of range");
  const ValueIds scanned(carried.end() - scanned_count, carried.end());
  carried.resize(carried.size() - scanned.size());
  require(body.outputs >= carried.size(), "the body does not match the state");

  Shape axes = scan_attribute(node, "scan_input_axes", scanned.size());
  const Shape backwards = scan_attribute(node, "scan_input_directions", scanned.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    axes[index] = resolve_axis(axes[index], b.rank(scanned[index]));
    require(b.shape(scanned[index])[axes[index]] == b.shape(scanned[0])[axes[0]],
            "the scanned inputs differ in length");
  }
  const int64_t trips = b.shape(scanned[0])[axes[0]];
  SourceLoop source = counted_loop(b, trips, carried);
  source.lists = body.outputs - carried.size();
  source.refusals = body.refusals;
  source.write_trip = [&](const TripInputs& trip) {
    ValueIds inputs = trip.carried;
    for (size_t index = 0; index < scanned.size(); ++index) {
      const Term position = backwards[index] != 0 ? (trips - 1) - trip.index : trip.index;
      inputs.push_back(pick_for_trip(b, scanned[index], axes[index], position));
    }
    return trip_results(source.condition, body.write_out(inputs, trip.label), 0, std::ssize(carried));
  };
  LoopResults results = lower_loop(b, source);

  const Shape output_axes = scan_attribute(node, "scan_output_axes", source.lists);
  const Shape prepends = scan_attribute(node, "scan_output_directions", source.lists);
  for (size_t list = 0; list < source.lists; ++list)
    results.carried.push_back(arrange_trips(b, results.lists[list], output_axes[list], prepends[list] != 0));
  return results.carried;
}

/// The items may differ in shape, so each gets nodes of its own.
Results sequence_map(Builder& /*b*/, const SourceNode& node) {
  const auto body = node.required<Subgraph>("body");
  const int64_t items = std::ssize(node.sequence(0));
  if (items > kMostUnrolledSteps)
    unsupported("it is unrolled, for up to ", kMostUnrolledSteps, " items; stack them, and export a Scan");
  std::vector<ValueIds> mapped(body.outputs);
  for (int64_t item = 0; item < items; ++item) {
    ValueIds inputs;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const bool is_sequence = Sequences::is_handle(node.inputs[input]);
      require(!is_sequence || std::ssize(node.sequence(input)) == items, "the sequences differ in length");
      inputs.push_back(is_sequence ? node.sequence(input)[item] : node[input]);
    }
    const ValueIds outputs = body.write_out(inputs, cat("trip", item));
    require(std::ranges::none_of(outputs, Sequences::is_handle), "a result of each trip must be a tensor");
    for (size_t output = 0; output < mapped.size(); ++output) mapped[output].push_back(outputs[output]);
  }
  ValueIds handles;
  for (const ValueIds& list : mapped) handles.push_back(node.sequences->add(list));
  return handles;
}

}  // namespace

ImportRules control_flow_rules() {
  return {
      {"If", 1, branch, "On a condition that is computed at run time, the branches must give equal shapes"},
      {"Loop", kAnyNumber, loop, "Unrolled where that is small, and otherwise run as a body"},
      {"Scan", kAnyNumber, scan, "Unrolled where that is small, and otherwise run as a body", 9},
      {"SequenceMap", kAnyNumber, sequence_map, "Unrolled, for up to 1024 items"},
  };
}

}  // namespace omf
