#include "converter/lengths/ranged_model.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "calibration/samples/samples.h"
#include "converter/lengths/alike.h"
#include "converter/lengths/generalize.h"
#include "converter/lengths/probe_lengths.h"
#include "converter/lengths/shape_arithmetic.h"
#include "converter/lengths/unfold.h"
#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf {
namespace {

/// Adds the remedy to a refusal to follow a model through its ranges.
template <class Action>
auto explaining_ranges(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail_as(error.kind(), "cannot follow the model through the range: ", error.what(),
            "\nNarrow the range, give it a step (LOW..HIGH:STEP), or list fixed sizes (--dim NAME=A,B,C)");
  }
}

/// Whether they differ by no more than fusing other nodes explains.
bool differ_by_rounding(const Tensor& got, const Tensor& expected) {
  constexpr double kRelativeError = 1e-3;
  if (got.type() != expected.type()) return false;
  const std::vector<float> a = got.to_floats();
  const std::vector<float> b = expected.to_floats();
  double error = 0;
  double signal = 0;
  for (size_t index = 0; index < a.size(); ++index) {
    const bool is_same = a[index] == b[index] || (std::isnan(a[index]) && std::isnan(b[index]));
    if (!is_same) error += std::pow(double{a[index]} - b[index], 2);
    if (std::isfinite(b[index])) signal += std::pow(double{b[index]}, 2);
  }
  return error <= kRelativeError * kRelativeError * signal;
}

void check_inputs_show_lengths(const Ranges& ranges) {
  for (size_t index = 0; index < ranges.dimensions.size(); ++index) {
    const auto shows = [&](const Binding& axis) { return dimension_of(axis) == index; };
    require(std::ranges::any_of(ranges.input_axes, shows), "no input's shape shows the length of '",
            ranges.dimensions[index].name, "'");
  }
}

class Prober {
 public:
  Prober(const std::vector<Dimension>& dimensions, const ProbeSteps& steps)
      : ranges_{.dimensions = dimensions}, steps_(steps) {}

  RangedModel run() {
    constexpr size_t kMostProbes = 64;
    Program program;
    for (std::vector<Lengths> wanted = first_probes(ranges_); !wanted.empty();) {
      if (probes_.size() + wanted.size() > kMostProbes)
        unsupported(kMostProbes, " lengths do not settle how it follows the length");
      for (const Lengths& lengths : wanted) add_probe(lengths);
      program = fit_program();
      std::vector<Lengths> probed;
      for (const Probe& probe : probes_) probed.push_back(probe.lengths);
      wanted = lengths_in_doubt(program, probed);
      if (wanted.empty()) wanted = lengths_with_new_outcomes(ranges_, regular_imports(), probed);
    }
    check_inputs_show_lengths(program.ranges);
    check_irregular_probes(program);

    RangedModel model{.program = std::move(program)};
    for (const size_t index : regular_) model.probes.push_back({probes_[index].lengths, *probes_[index].optimized});
    return model;
  }

 private:
  struct Probe {
    Lengths lengths;
    Graph imported;
    std::optional<Graph> optimized;  ///< With `varying_` unfolded.
    Program program;                 ///< Of `optimized`.
  };

  std::string place_of(const Lengths& lengths) const { return cat("at ", lengths_text(ranges_, lengths)); }

  void add_probe(const Lengths& lengths) {
    Graph imported = with_context(place_of(lengths), [&] { return steps_.import(lengths); });
    for (const Probe& known : probes_) share_equal_constants(imported.values, known.imported.values);
    probes_.push_back({.lengths = lengths, .imported = std::move(imported)});
  }

  std::vector<ImportedAt> regular_imports() const {
    std::vector<ImportedAt> imports;
    imports.reserve(regular_.size());
    for (const size_t index : regular_) imports.push_back({probes_[index].lengths, &probes_[index].imported});
    return imports;
  }

  /// Two probes fit any line, so it takes a third, unless there is no length but the probes'.
  size_t fewest_regular() const { return std::ssize(probes_) == count_choices(ranges_) ? 2 : 3; }

  /// Narrows `regular_` to its largest group of probes that are alike.
  template <class AreAlike, class Culprit>
  void keep_majority(const AreAlike& are_alike, const Culprit& culprit) {
    const std::vector<size_t> group =
        largest_group(regular_, [&](size_t a, size_t b) { return are_alike(probes_[a], probes_[b]); });
    const auto is_outside = [&](size_t index) { return std::ranges::count(group, index) == 0; };
    const auto outsider = std::ranges::find_if(regular_, is_outside);
    if (outsider != regular_.end() && group.size() < fewest_regular()) {
      const Probe& a = probes_[group.front()];
      const Probe& b = probes_[*outsider];
      unsupported(culprit(a, b), ": it becomes other operations ", place_of(a.lengths), " than ", place_of(b.lengths));
    }
    regular_ = group;
  }

  void keep_alike_imports() {
    const auto culprit = [](const Probe& a, const Probe& b) -> std::string {
      const Node* node = first_unlike(a.imported.nodes, b.imported.nodes);
      if (node == nullptr) node = first_unlike(a.imported.folded_nodes, b.imported.folded_nodes);
      return node != nullptr ? node->name : "the model";
    };
    keep_majority([](const Probe& a, const Probe& b) { return were_built_alike(a.imported, b.imported); }, culprit);
  }

  void keep_alike_programs() {
    const auto unlike = [](const Probe& a, const Probe& b) {
      return first_unlike(a.program.operations, b.program.operations);
    };
    keep_majority([&](const Probe& a, const Probe& b) { return unlike(a, b) == nullptr; },
                  [&](const Probe& a, const Probe& b) { return unlike(a, b)->name; });
  }

  void optimize_regular_probes() {
    std::vector<const Graph*> imports;
    for (const size_t index : regular_) imports.push_back(&probes_[index].imported);
    if (VaryingConstants varying = find_varying_constants(imports); varying != varying_) {
      varying_ = std::move(varying);
      for (Probe& probe : probes_) probe.optimized.reset();
    }
    for (const size_t index : regular_) {
      Probe& probe = probes_[index];
      if (probe.optimized) continue;
      Graph graph = steps_.optimize(unfold(probe.imported, varying_));
      for (const Probe& known : probes_) {
        if (known.optimized) share_equal_constants(graph.values, known.optimized->values);
      }
      probe.program = lower(graph).program;
      probe.optimized = std::move(graph);
    }
  }

  Program generalize_regular_probes() const {
    std::vector<ProgramAt> programs;
    for (const size_t index : regular_) programs.push_back({probes_[index].lengths, &probes_[index].program});
    return generalize(ranges_.dimensions, programs);
  }

  Program fit_program() {
    regular_.resize(probes_.size());
    std::iota(regular_.begin(), regular_.end(), 0);
    keep_alike_imports();
    optimize_regular_probes();
    keep_alike_programs();
    try {
      return generalize_regular_probes();
    } catch (const Error&) {
      // Import rules give equal things one form, so a slice of one element or none has other attributes than longer
      // ones.
      const auto is_at_bottom = [&](size_t index) {
        const Lengths lowest = lowest_lengths(ranges_);
        return std::ranges::mismatch(probes_[index].lengths, lowest, std::not_equal_to()).in2 != lowest.end();
      };
      const auto at_bottom = static_cast<size_t>(std::ranges::count_if(regular_, is_at_bottom));
      if (at_bottom == 0 || regular_.size() - at_bottom < fewest_regular()) throw;
      std::erase_if(regular_, is_at_bottom);
      return generalize_regular_probes();
    }
  }

  void check_irregular_probes(const Program& program) const {
    if (regular_.size() == probes_.size()) return;
    const Executable ranged(program);
    Session session(ranged);
    for (size_t index = 0; index < probes_.size(); ++index) {
      if (std::ranges::count(regular_, index) > 0) continue;
      const Probe& probe = probes_[index];
      with_context(place_of(probe.lengths), [&] { check_computes_alike(session, probe); });
    }
  }

  void check_computes_alike(Session& session, const Probe& probe) const {
    const Executable fixed(lower(steps_.optimize(probe.imported)).program);
    const Program& program = fixed.program();
    const std::vector<Tensor> noise = SampleSet::synthetic(Signature::of_inputs(program), 1).load(0);
    const std::vector<Tensor> expected = Session(fixed).infer(noise);
    const std::vector<Tensor> got = session.infer(noise);
    for (size_t output = 0; output < got.size(); ++output) {
      if (differ_by_rounding(got[output], expected[output])) continue;
      const Node* node = first_unlike(probe.imported.nodes, probes_[regular_.front()].imported.nodes);
      unsupported("output '", program.outputs[output].name, "' is computed in another way than at other lengths",
                  node != nullptr ? cat(", from ", node->name, " on") : "");
    }
  }

  Ranges ranges_;
  const ProbeSteps& steps_;
  std::deque<Probe> probes_;
  std::vector<size_t> regular_;
  VaryingConstants varying_;
};

}  // namespace

const RangedModel::Probe& RangedModel::probe_for(const Lengths& lengths) const {
  const auto shortfall_then_size = [&](const Probe& probe) {
    int64_t shortfall = 0;
    int64_t size = 0;
    for (size_t index = 0; index < lengths.size(); ++index) {
      shortfall += std::max<int64_t>(lengths[index] - probe.lengths[index], 0);
      size += probe.lengths[index];
    }
    return std::pair(shortfall, size);
  };
  return *std::ranges::min_element(probes, {}, shortfall_then_size);
}

RangedModel probe_model(const std::vector<Dimension>& dimensions, const ProbeSteps& steps) {
  return explaining_ranges([&] { return Prober(dimensions, steps).run(); });
}

Program ranged_program(const RangedModel& model, const std::function<Program(const Graph&)>& lower) {
  std::deque<Program> programs;
  std::vector<ProgramAt> probes;
  for (const RangedModel::Probe& probe : model.probes) {
    Program& program = programs.emplace_back(lower(probe.graph));
    share_equal_constants(program.tensors, programs.front().tensors);
    probes.push_back({probe.lengths, &program});
  }
  return explaining_ranges([&] { return generalize(model.program.ranges.dimensions, probes); });
}

}  // namespace omf
