#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/frontend/dimensions.h"
#include "format/tensor.h"

namespace omf {

/// For a loop with no bound of its own: enough for a long text, while what the loop collects still fits in memory.
constexpr int64_t kDefaultMaxTrips = 4096;

/// One axis of a tensor, as a model declares it.
struct DeclaredDimension {
  std::optional<int64_t> length;  ///< Absent if it is left open.
  std::string symbol;             ///< The name of an open one, such as "batch". Equal names mean equal lengths.
};

struct DeclaredInput {
  std::string name;
  bool is_float32 = false;
  std::optional<std::vector<DeclaredDimension>> dimensions;  ///< Absent if even the rank is left open.

  bool has_rank(size_t rank) const { return dimensions && dimensions->size() == rank; }
  /// Whether the declaration allows that shape. A length of 0 allows any, since old exporters wrote it for an open one.
  bool accepts(const Shape& shape) const;
  /// "batch,3,?,?"
  std::string dimensions_text() const;
};

/// Shapes for a model's inputs, by name.
using InputShapes = std::map<std::string, Shape>;

/// Reads "a:1,3,224,224;b:1,4". Names may contain colons. If `ranged` is given, an axis may have a range such as
/// "1..256": the shape gets its top, and `ranged` the range.
InputShapes parse_input_shapes(const std::string& text, std::vector<RangedAxis>* ranged = nullptr);

/// The shape of each input: the one in `given`, or else the declared one. An open dimension takes the length that
/// `named` or `given` has for its symbol. An open batch dimension that is still unknown becomes 1, with a notice. A
/// dimension of 0 that `given` does not replace stays 0, with a notice too.
std::vector<Shape> bind_shapes(const std::vector<DeclaredInput>& inputs, const InputShapes& given,
                               const NamedLengths& named, std::vector<std::string>& notices);

/// Values for some of a model's inputs, by name. Each is a list of numbers, or the path of a .npy file.
using FixedInputs = std::map<std::string, std::string>;

/// Reads "sr=16000", "scale=0.5,0.5" or "mask=mask.npy" into `fixed`.
void parse_fixed_input(const std::string& text, FixedInputs& fixed);
/// The .npy files among the values.
std::vector<std::string> files_of(const FixedInputs& fixed);
/// `given`, and the shapes that fixed inputs bring with them. Throws if one is not among `inputs`.
InputShapes with_fixed_shapes(const std::vector<DeclaredInput>& inputs, InputShapes given, const FixedInputs& fixed);
/// The constant for a fixed input. A single number fills the whole tensor. Float16 is given as float32.
Tensor fixed_value(const FixedInputs& fixed, const std::string& name, TensorType type);

}  // namespace omf
