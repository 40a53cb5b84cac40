#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/program.h"

/// Brings a program with ranged dimensions to chosen lengths.
namespace omf {

/// One length for each of a program's dimensions.
using Lengths = std::vector<int64_t>;

/// "1..256", or "32..640:8" with a step.
std::string range_text(const Dimension& dimension);
/// Throws an error that names the dimension unless it allows the length.
void check_length(const Dimension& dimension, int64_t length);
Lengths lowest_lengths(const Ranges& ranges);
Lengths highest_lengths(const Ranges& ranges);
/// "tokens=7, past=30"
std::string lengths_text(const Ranges& ranges, const Lengths& lengths);
/// The index of a dimension. Throws a usage error that lists them if there is none of that name.
size_t find_dimension(const Ranges& ranges, std::string_view name);
/// Whether a dimension is an axis of a state. It then starts at the bottom of its range, and grows with that state.
bool is_carried(const Program& program, size_t dimension);

/// An attribute of an operator that could be a length, a position or an amount of padding.
struct LengthAttribute {
  const char* name;
  int64_t* value;
};
/// An operator's 64-bit integers, each element of a list among them, in the order of model.fbs.
std::vector<LengthAttribute> length_attributes(Op& op);

/// The value of a formula before its modulus, offset and divisor. `tensors` may be empty if it reads only dimensions.
int64_t sum_of_terms(const LengthFormula& formula, const Lengths& lengths, const std::vector<TensorSlot>& tensors);
int64_t evaluate(const LengthFormula& formula, const Lengths& lengths, const std::vector<TensorSlot>& tensors = {});

/// The dimension that an input's axis gives away, because it is that plus a constant. Otherwise nothing.
std::optional<size_t> dimension_of(const Binding& input_axis);
/// Sets the lengths that the shape of an input gives away, counting the states as further inputs. Shapes are lined up
/// at their last axes, so `shape` may be that of a stack of samples. The lengths are not checked.
void read_lengths(const Ranges& ranges, size_t input, size_t input_rank, const Shape& shape, Lengths& lengths);

/// The type that an input has at some lengths, from the one that it has at any.
TensorType input_type_at(const Ranges& ranges, size_t input, TensorType type, const Lengths& lengths);

/// Changes only the shapes of a program's inputs and states, and allocates nothing.
void size_inputs(Program& program, const Lengths& lengths);
/// Changes a program's shapes and attributes to those at `lengths`, and gives the operations for which any changed. Its
/// memory plan stays. If it throws, the program is of no further use.
std::vector<size_t> apply_lengths(Program& program, const Lengths& lengths);
/// Throws unless every result of those operations fits the memory that it has in `planned`.
void check_fits_plan(const Program& program, const std::vector<size_t>& operations, const Program& planned);

/// Throws unless what a run at `lengths` gives the states is what a run at some other lengths takes.
void check_states_fit(const Program& program, const Lengths& lengths);

/// The part of Program::validate() that is about its ranges. All else about the program must be valid.
void validate_ranges(const Program& program);

}  // namespace omf
