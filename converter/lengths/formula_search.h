#pragma once

#include <optional>
#include <span>
#include <vector>

#include "format/ranges.h"

namespace omf {

/// One number, as it is at each probe.
using Series = std::vector<int64_t>;

/// A length that a formula may read, with what it is at each probe.
struct Signal {
  ExtentProduct source;  ///< Its factor is 1.
  Series values;
};

bool varies(const Series& values);

/// The simplest formula over `signals` that gives exactly `wanted`, or nothing. Of two that are equally simple, that
/// over the earlier signal wins.
std::optional<LengthFormula> find_formula(const Series& wanted, std::span<const Signal> signals);

}  // namespace omf
