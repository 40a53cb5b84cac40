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

/// How long the rest of a pass takes at the pace so far: ", 12 s left". Empty while that says too little.
std::string time_left(std::chrono::duration<double> elapsed, size_t done, size_t remaining);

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
  // The pass that progress() last heard of, and where it stood when it first did.
  std::string pass_;
  size_t first_done_ = 0;
  std::chrono::steady_clock::time_point pass_start_;
  bool showing_progress_ = false;
  std::chrono::steady_clock::time_point last_drawn_ = std::chrono::steady_clock::now();
};

}  // namespace omf
