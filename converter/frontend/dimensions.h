#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/ranges.h"

/// What the user says about a model's open dimensions.
namespace omf {

/// The lengths of dimensions, by the names that the model gives them.
using NamedLengths = std::map<std::string, int64_t>;

/// An axis that --input-shape gives a range. The range has no name yet.
struct RangedAxis {
  std::string input;
  size_t axis = 0;
  Dimension range;
};

struct DimensionChoices {
  std::map<std::string, std::vector<int64_t>> sizes;  ///< One size, or several, for each of which a program is made.
  std::vector<Dimension> ranges;
  std::vector<RangedAxis> ranged_axes;

  bool has_ranges() const { return !ranges.empty() || !ranged_axes.empty(); }
  /// Every combination of `sizes`. There is always one.
  std::vector<NamedLengths> combinations() const;
  /// Equal for equal choices.
  std::vector<std::string> as_text() const;
};

/// Reads "1..256" or "32..640:8". Gives nothing unless the text has that form, with the top above the bottom and a
/// whole number of steps from it.
std::optional<Dimension> parse_range(const std::string& text);
/// Reads "batch=1", "tokens=32,64,128" or "tokens=1..256" into `choices`.
void parse_dimension(const std::string& text, DimensionChoices& choices);

/// Reads "tokens=32" into `lengths`.
void parse_length_of_dimension(const std::string& text, NamedLengths& lengths);
/// One length for each of a program's dimensions: the one in `named`, or else the top. Throws if they do not allow it.
std::vector<int64_t> lengths_or_top(const Ranges& ranges, const NamedLengths& named);

/// The length of a dimension by its name, which exporters may write as a sum, such as "past_length + 1". Nothing if it
/// is unknown.
std::optional<int64_t> length_of_symbol(const std::string& symbol, const NamedLengths& lengths);

}  // namespace omf
