#pragma once

#include <chrono>
#include <iosfwd>
#include <string>

namespace omf {

struct Streams {
  std::ostream& out;  ///< Results.
  std::ostream& err;  ///< Progress, notices and errors.
  bool interactive = false;
};

/// Prints around a progress line, which only a terminal gets.
class Terminal {
 public:
  explicit Terminal(const Streams& streams) : streams_(streams) {}

  void progress(std::string_view step, size_t done, size_t total);
  void print(const std::string& result);
  void notice(const std::string& text);
  void error(const std::string& text) { message("omforge: error: ", text); }

 private:
  void message(const char* prefix, const std::string& text);
  void clear_progress();

  Streams streams_;
  bool showing_progress_ = false;
  std::chrono::steady_clock::time_point last_drawn_ = std::chrono::steady_clock::now();
};

}  // namespace omf
