#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
using Catch::Approx;
#else
#include <catch2/catch.hpp>
#endif

#include <string>

#include "format/error.h"

namespace omf::test {

/// The message of the Error that `action` throws, or "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// Empty if `text` contains `part`.
inline std::string lack_of(const std::string& part, const std::string& text) {
  return text.find(part) != std::string::npos ? "" : cat("no '", part, "' in: ", text);
}

}  // namespace omf::test

#define CHECK_CONTAINS(text, part) CHECK(omf::test::lack_of(part, text) == std::string())
#define CHECK_REFUSED(statement, part) CHECK_CONTAINS(omf::test::error_of([&] { statement; }), part)
