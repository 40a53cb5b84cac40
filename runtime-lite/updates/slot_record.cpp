#include "runtime-lite/updates/slot_record.h"

#include <algorithm>
#include <charconv>

#include "format/error.h"

namespace omf {
namespace {

/// Takes a line of that word and a number off the front of the text.
std::optional<uint64_t> take_line(std::string_view& text, std::string_view word) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos || text.substr(0, word.size()) != word) return std::nullopt;
  uint64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data() + word.size(), text.data() + end, number);
  if (error != std::errc() || *stop != '\n') return std::nullopt;
  text.remove_prefix(end + 1);
  return number;
}

}  // namespace

std::optional<SlotRecord> SlotRecord::parse(std::string_view text) {
  SlotRecord record;
  record.active = text.substr(0, 1) == "b" ? 'b' : 'a';
  const std::optional<uint64_t> installed = take_line(text, record.active == 'a' ? "a " : "b ");
  if (!installed) return std::nullopt;
  record.version = *installed;
  record.trial_failures = take_line(text, "trial ").value_or(0);
  while (const std::optional<uint64_t> failed = take_line(text, "rejected ")) record.rejected.push_back(*failed);
  return record;
}

std::string SlotRecord::text() const {
  std::string lines = cat(std::string(1, active), " ", version, "\n");
  if (is_on_trial()) lines += cat("trial ", trial_failures, "\n");
  for (const uint64_t failed : rejected) lines += cat("rejected ", failed, "\n");
  return lines;
}

bool SlotRecord::has_rejected(uint64_t candidate) const {
  return std::find(rejected.begin(), rejected.end(), candidate) != rejected.end();
}

}  // namespace omf
