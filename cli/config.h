#pragma once

#include <string>
#include <vector>

namespace omf {

struct Setting {
  std::string flag;  ///< Without dashes in front.
  std::vector<std::string> values;
};

/// Reads a JSON object of flags, as they would be typed. Keys may have underscores for dashes; `known` lists the
/// flags. Paths in it are relative to the file.
std::vector<Setting> read_config(const std::string& path, const std::vector<std::string>& known);

}  // namespace omf
