#include "cli/terminal.h"

#include <cmath>
#include <ostream>

#include "format/error.h"
#include "support/text.h"

namespace omf {

std::string time_left(std::chrono::duration<double> elapsed, size_t done, size_t remaining) {
  constexpr auto kShortestTelling = std::chrono::seconds(1);
  constexpr double kSecondsPerMinute = 60;
  if (done == 0 || remaining == 0 || elapsed < kShortestTelling) return "";
  const double seconds = elapsed.count() * static_cast<double>(remaining) / static_cast<double>(done);
  if (seconds < 2 * kSecondsPerMinute) return cat(", ", std::lround(std::ceil(seconds)), " s left");
  return cat(", ", std::lround(seconds / kSecondsPerMinute), " min left");
}

void Terminal::progress(std::string_view step, size_t done, size_t total) {
  constexpr auto kInterval = std::chrono::milliseconds(100);
  constexpr size_t kBarWidth = 24;
  const auto now = std::chrono::steady_clock::now();
  if (step != pass_ || done <= first_done_) {
    pass_ = step;
    first_done_ = done;
    pass_start_ = now;
  }
  if (!streams_.interactive || now - last_drawn_ < kInterval) return;
  last_drawn_ = now;
  showing_progress_ = true;
  const size_t filled = kBarWidth * done / total;
  streams_.err << cat("\r[", std::string(filled, '#'), std::string(kBarWidth - filled, '.'), "] ", step, " ", done, "/",
                      total, time_left(now - pass_start_, done - first_done_, total - done), "\033[K")
               << std::flush;
}

void Terminal::clear_progress() {
  if (showing_progress_) streams_.err << "\r\033[K" << std::flush;
  showing_progress_ = false;
}

void Terminal::print(const std::string& result) {
  clear_progress();
  streams_.out << result << std::flush;
  require(streams_.out.good(), "cannot write to standard output");
}

void Terminal::notice(const std::string& text) { message("omforge: ", printable_name(text)); }

void Terminal::message(const char* prefix, const std::string& text) {
  clear_progress();
  streams_.err << cat(prefix, printable(text), "\n") << std::flush;
}

}  // namespace omf
