#include "runtime-lite/updates/slot_store.h"

#include <unistd.h>

#include <cmath>

#include "format/file.h"
#include "runtime-lite/updates/rollout.h"

namespace omf {
namespace {

char other_than(char slot) { return slot == 'a' ? 'b' : 'a'; }

void check_version(uint64_t version, const SlotRecord& record, bool allow_downgrade) {
  if (record.has_rejected(version))
    fail_as(ErrorKind::kDeclined, "model version ", version, " has failed its trial here; a fix needs a new version");
  if (version < record.version && !allow_downgrade) {
    fail_as(ErrorKind::kDowngrade, "model version ", version, " is older than the installed ", record.version,
            "; allow a downgrade if that is meant");
  }
}

}  // namespace

SlotStore::Slot SlotStore::examine(char name) const {
  if (::access(path_of(name).c_str(), F_OK) != 0) return {name, false, 0, "empty"};
  try {
    return {name, false, read_container(read_file(path_of(name)), keys_).version, ""};
  } catch (const Error& error) {
    return {name, false, 0, error.what()};
  }
}

SlotRecord SlotStore::read_record() const {
  const std::string path = folder_ + "/active";
  if (::access(path.c_str(), R_OK) == 0) {
    if (const std::optional<SlotRecord> record = SlotRecord::parse(read_file(path).view())) return *record;
  }
  // Without a readable record, the newest model that works is the active one.
  const Slot a = examine('a');
  const Slot b = examine('b');
  const Slot& newest = b.fault.empty() && (!a.fault.empty() || b.version > a.version) ? b : a;
  return {newest.name, newest.version};
}

void SlotStore::write_record(const SlotRecord& record) const {
  StagedFile(folder_ + "/active", record.text()).commit();
}

std::array<SlotStore::Slot, 2> SlotStore::status() const {
  const char active = read_record().active;
  std::array<Slot, 2> slots{examine(active), examine(other_than(active))};
  slots[0].active = true;
  for (Slot& slot : slots) {
    if (slot.fault.empty()) slot.trial = trial_of(slot.version);
  }
  return slots;
}

void SlotStore::install(const Bytes& file, const InstallOptions& options, const Use& test) const {
  const ContainerInfo update = verify_container(file, keys_.verify);
  const uint64_t version = update.model_version;
  check_rollout(update, options.device_id);
  const FolderLock lock(folder_);
  settle_trial();
  const SlotRecord record = read_record();
  check_version(version, record, options.allow_downgrade);

  // The slot to keep is the one that has proved itself, so one model on trial takes the place of another.
  const auto [active, spare] = status();
  const bool can_go_back = spare.fault.empty() && spare.trial != TrialState::kRolledBack;
  const bool keeps_spare =
      active.fault.empty() ? record.is_on_trial() && can_go_back : spare.fault.empty() || active.fault == "empty";
  const Slot& kept = keeps_spare ? spare : active;
  // An app that installs what it has downloaded at every start must neither end a trial by that, nor start it anew.
  const bool is_installed =
      active.fault.empty() && peek_container(read_file(path_of(active.name))).digest == update.digest;
  if (is_installed && (record.is_on_trial() || options.trial_failures > 0)) return;
  const uint64_t trial_failures = kept.fault.empty() ? options.trial_failures : 0;
  if (trial_failures > 0 && version == kept.version) {
    fail_as(ErrorKind::kUsage, "a model on trial needs another version than ", version,
            ", which it would fall back to; set one with `omforge seal --model-version`");
  }

  remove_abandoned_files(folder_);
  const char target = other_than(kept.name);
  StagedFile staged(path_of(target), file.view());
  with_context("the new model was not installed", [&] { test(staged.read_back()); });
  // Otherwise a crash could leave the new model in the active slot without its trial.
  if (keeps_spare && spare.fault.empty()) write_record({spare.name, record.version, 0, record.rejected});
  staged.commit();
  TrialMarker::remove_all(folder_);
  write_record({target, version, trial_failures, record.rejected});
}

void SlotStore::switch_back(SlotRecord record) const {
  const Slot spare = examine(other_than(record.active));
  require(spare.fault.empty(), "there is no model to roll back to; the other slot is: ", spare.fault);
  require(!record.has_rejected(spare.version), "there is no model to roll back to; the other one has failed its trial");
  if (record.is_on_trial()) record.rejected.push_back(record.version);
  write_record({spare.name, spare.version, 0, record.rejected});
  TrialMarker::remove_all(folder_);
}

void SlotStore::roll_back() const {
  const FolderLock lock(folder_);
  switch_back(read_record());
}

bool SlotStore::settle_trial() const {
  const SlotRecord record = read_record();
  const bool has_failed = record.is_on_trial() && TrialMarker::count_failures(folder_) >= record.trial_failures;
  if (!has_failed || !examine(other_than(record.active)).fault.empty()) return false;
  switch_back(record);
  return true;
}

SlotStore::Opened SlotStore::open(const Use& use) const {
  SlotRecord record = read_record();
  try {
    Opened opened;
    std::optional<FolderLock> lock;  // Only a trial needs it, so that a store can be read-only.
    if (record.is_on_trial()) {
      lock.emplace(folder_);
      opened.fell_back = settle_trial();
      record = read_record();
    }
    // Before the load, which may be what crashes.
    if (record.is_on_trial()) opened.marker = std::make_shared<TrialMarker>(folder_);
    const Bytes file = read_file(path_of(record.active));
    lock.reset();
    use(file);
    return opened;
  } catch (const Error& error) {
    try {
      use(read_file(path_of(other_than(record.active))));
      return {true, nullptr};
    } catch (const Error&) {
      fail_as(error.kind(), folder_, " holds no working model: ", error.what());
    }
  }
}

TrialState SlotStore::trial_of(uint64_t version) const {
  const SlotRecord record = read_record();
  if (record.has_rejected(version)) return TrialState::kRolledBack;
  return record.is_on_trial() && record.version == version ? TrialState::kOnTrial : TrialState::kNone;
}

void SlotStore::confirm(uint64_t version) const {
  const FolderLock lock(folder_);
  SlotRecord record = read_record();
  if (record.has_rejected(version))
    fail_as(ErrorKind::kDeclined, "model version ", version, " has failed its trial already; load the store again");
  if (!record.is_on_trial() || record.version != version) return;
  record.trial_failures = 0;
  write_record(record);
  TrialMarker::remove_all(folder_);
}

void SlotStore::count_failure(uint64_t version) const {
  if (trial_of(version) != TrialState::kOnTrial) return;
  const FolderLock lock(folder_);
  if (trial_of(version) != TrialState::kOnTrial) return;  // Another process may have ended it meanwhile.
  TrialMarker(folder_).leave_as_failure();
  settle_trial();
}

void self_test(const Executable& executable) {
  Session session(executable);
  const Program& program = executable.program();
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    const TensorType& type = program.type(program.inputs[index].tensor);
    // From 0.5 to 1.5: positive as floats, and 0 or 1 as indices or masks.
    std::vector<float> pattern(type.elements());
    for (size_t at = 0; at < pattern.size(); ++at) pattern[at] = 1.5F - static_cast<float>(at * 37 % 101) / 100;
    require(type.encoding.plain(), "an input has no plain type");
    cast_elements(DType::kFloat32, pattern.data(), type.dtype, session.input(index), type.elements());
  }
  session.run();
  for (const Tensor& output : session.outputs()) {
    for (const float value : output.to_floats()) require(!std::isnan(value), "it gives NaN in the self-test");
  }
}

}  // namespace omf
