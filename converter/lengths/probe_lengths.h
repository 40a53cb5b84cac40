#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "format/lengths.h"

/// A probe is a choice of lengths at which a model is imported, to learn how it follows them.
namespace omf {

/// The ends of the ranges, with the top first, and a few lengths between them.
std::vector<Lengths> first_probes(const Ranges& ranges);

/// How many choices of lengths the ranges allow, up to 2^31.
int64_t count_choices(const Ranges& ranges);

/// Goes through the lengths that the ranges allow, in a scattered order, for as long as `visit` gives true. Of more
/// than `most`, the rest is left out.
void sweep(const Ranges& ranges, int64_t most, const std::function<bool(const Lengths&)>& visit);

/// A number's remainder by a period, if a probe should have left it: any of a short period, and of a long one the two
/// at which it starts over.
std::optional<int64_t> telling_remainder(int64_t value, int64_t period);

/// The lengths that have to become probes before `program` can be trusted: one at which its operators do not accept its
/// shapes, or else those that leave a remainder, by some stride or divisor, that no probe has left yet. Throws if the
/// operators refuse one of the `probes` themselves.
std::vector<Lengths> lengths_in_doubt(const Program& program, const std::vector<Lengths>& probes);

}  // namespace omf
