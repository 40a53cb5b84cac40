#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "calibration/samples/samples.h"

namespace omf {

/// Finds the sample that a label means: by its path, its file name or its stem, with any folders in front.
class SampleIndex {
 public:
  explicit SampleIndex(const SampleSet& samples);

  /// Whether one sample or more go by this name.
  bool knows(const std::string& name) const { return lookup(name) != nullptr; }
  /// Throws if the name fits several samples.
  std::optional<size_t> find(const std::string& name) const;

 private:
  const std::set<size_t>* lookup(std::string name) const;

  std::map<std::string, std::set<size_t>> by_path_, by_short_name_;
};

}  // namespace omf
