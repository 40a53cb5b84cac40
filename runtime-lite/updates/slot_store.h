#pragma once

#include <array>
#include <functional>
#include <memory>

#include "format/container.h"
#include "runtime-lite/session.h"
#include "runtime-lite/updates/slot_record.h"
#include "runtime-lite/updates/trial_marker.h"

namespace omf {

struct InstallOptions {
  bool allow_downgrade = false;
  uint64_t trial_failures = 0;  ///< Unless it is zero, the model is on trial, and this many failures roll it back.
  std::string device_id;        ///< For a container that is rolled out to a share of the devices.
};

enum class TrialState : uint8_t { kNone, kOnTrial, kRolledBack };

/// A folder with two containers, a.omf and b.omf, and a file that names the active one. Each change is one atomic
/// rename, and the slot that works is never the one written, so a model survives a crash or a full disk at any point.
class SlotStore {
 public:
  struct Slot {
    char name = 'a';
    bool active = false;
    uint64_t version = 0;
    std::string fault;  ///< Empty if it verifies and is valid.
    TrialState trial = TrialState::kNone;
  };
  struct Opened {
    bool fell_back = false;
    std::shared_ptr<TrialMarker> marker;  ///< Set for a model on trial. Keep it for as long as that is in use.
  };
  /// Throws if a container is not fit for use.
  using Use = std::function<void(const Bytes& file)>;

  SlotStore(std::string folder, OpenKeys keys) : folder_(std::move(folder)), keys_(std::move(keys)) {}

  /// The active slot comes first.
  std::array<Slot, 2> status() const;
  /// Creates the folder if need be. Nothing changes unless the file verifies and passes `test`.
  void install(const Bytes& file, const InstallOptions& options, const Use& test) const;
  /// A model on trial has then failed it.
  void roll_back() const;
  /// Gives `use` the active slot's file and, if that fails or has just failed its trial, the other's.
  Opened open(const Use& use) const;

  TrialState trial_of(uint64_t version) const;
  /// Ends that version's trial, if it is on one. Throws if it has failed.
  void confirm(uint64_t version) const;
  /// Counts a failed run against that version, if it is on trial.
  void count_failure(uint64_t version) const;

 private:
  std::string path_of(char slot) const { return cat(folder_, "/", std::string(1, slot), ".omf"); }
  SlotRecord read_record() const;
  void write_record(const SlotRecord& record) const;
  Slot examine(char name) const;
  void switch_back(SlotRecord record) const;
  /// Rolls a model on trial back if it has failed often enough, and if there is one to go back to.
  bool settle_trial() const;

  std::string folder_;
  OpenKeys keys_;
};

/// Runs a program on a test pattern. Throws if that fails or gives NaN.
void self_test(const Executable& executable);

}  // namespace omf
