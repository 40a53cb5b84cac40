#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cli/flag.h"

namespace omf {

/// Reads a JSON object of flags, as they would be typed. Keys may have underscores for dashes. Paths in it are
/// relative to the file.
Settings read_config(const std::string& path, const Flags& known);

/// The model's own config, or nothing if it has none.
std::string config_beside(const std::string& model);

// The parts of read_config(), for files that hold several such objects.

/// Allows comments, and refuses a key that is given twice.
nlohmann::ordered_json read_settings_file(const std::string& path);
/// The flag that a key stands for. Throws a usage error unless it is known.
std::string known_key(const std::string& key, const std::vector<std::string>& known, const std::string& path);
Settings settings_of(const nlohmann::ordered_json& object, const Flags& known, const std::string& path);

}  // namespace omf
