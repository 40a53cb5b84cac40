#pragma once

#include "converter/frontend/load_model.h"
#include "converter/options.h"
#include "format/lengths.h"

namespace omf {

/// Turns a choice of lengths into options for an import, by what --dim and --input-shape say.
class RangedImport {
 public:
  /// Throws a usage error for options that do not go with ranges.
  explicit RangedImport(const ConvertOptions& options);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  ImportOptions at(const Lengths& lengths) const;

 private:
  void add_axis(const RangedAxis& axis, const std::vector<DeclaredInput>& inputs);

  struct AxisOfDimension {
    std::string input;
    size_t axis, dimension;
  };

  ImportOptions fixed_;
  std::vector<Dimension> dimensions_;  ///< Those of --dim come first.
  size_t named_count_;
  std::vector<AxisOfDimension> axes_;
};

}  // namespace omf
