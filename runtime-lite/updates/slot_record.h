#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace omf {

/// A store's file "active". Its first line names the slot and the version, and is all that the first release reads:
///
///     b 8
///     trial 3
///     rejected 7
struct SlotRecord {
  char active = 'a';
  uint64_t version = 0;            ///< Kept here too, so that damaging a slot does not allow a downgrade.
  uint64_t trial_failures = 0;     ///< How many roll the active model back. Zero unless it is on trial.
  std::vector<uint64_t> rejected;  ///< The versions that have failed a trial.

  /// Nothing if the first line is damaged.
  static std::optional<SlotRecord> parse(std::string_view text);
  std::string text() const;

  bool is_on_trial() const { return trial_failures > 0; }
  bool has_rejected(uint64_t candidate) const;
};

}  // namespace omf
