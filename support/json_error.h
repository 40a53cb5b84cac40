#pragma once

#include <nlohmann/json.hpp>

#include "format/error.h"
#include "support/text.h"

namespace omf {

/// Ends the reading of a user's JSON file, with what the library found wrong in it.
[[noreturn]] inline void fail_for_json(const std::string& path, const nlohmann::json::exception& error) {
  const std::string_view message = error.what();
  const std::string_view without_code = message.substr(message.find(']') + 1);
  const bool is_syntax = dynamic_cast<const nlohmann::json::parse_error*>(&error) != nullptr;
  fail(path, is_syntax ? " is not valid JSON:" : ":", printable(without_code));
}

}  // namespace omf
