#pragma once

#include <array>
#include <functional>

#include "format/container.h"
#include "runtime-lite/session.h"

namespace omf {

/// A folder with two containers, a.omf and b.omf, and a file that names the active one. Each change is one atomic
/// rename, and the slot that works is never the one written, so a model survives a crash or a full disk at any point.
class SlotStore {
 public:
  struct Slot {
    char name = 'a';
    bool active = false;
    uint64_t version = 0;
    std::string fault;  ///< Empty if it verifies and is valid.
  };
  /// Throws if a container is not fit for use.
  using Use = std::function<void(const Bytes& file)>;

  SlotStore(std::string folder, OpenKeys keys) : folder_(std::move(folder)), keys_(std::move(keys)) {}

  /// The active slot comes first.
  std::array<Slot, 2> status() const;
  /// Creates the folder if need be. Nothing changes unless the file verifies and passes `test`.
  void install(const Bytes& file, bool allow_downgrade, const Use& test) const;
  void roll_back() const;
  /// Gives `use` the active slot's file and, if that fails, the other's. Returns whether the active one served.
  bool open(const Use& use) const;

 private:
  struct State {
    char active = 'a';
    uint64_t version = 0;  ///< Kept here too, so that damaging a slot does not allow a downgrade.
  };
  std::string path_of(char slot) const { return cat(folder_, "/", std::string(1, slot), ".omf"); }
  State read_state() const;
  void write_state(const State& state) const;
  Slot examine(char name) const;

  std::string folder_;
  OpenKeys keys_;
};

/// Runs a program on a test pattern. Throws if that fails or gives NaN.
void self_test(const Executable& executable);

}  // namespace omf
