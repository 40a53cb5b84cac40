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

}  // namespace omf::test

#define CHECK_CONTAINS(text, part)                     \
  do {                                                 \
    const std::string& whole_text = (text);            \
    INFO(whole_text);                                  \
    CHECK(whole_text.find(part) != std::string::npos); \
  } while (false)

#define CHECK_REFUSED(statement, part) CHECK_CONTAINS(omf::test::error_of([&] { statement; }), part)
