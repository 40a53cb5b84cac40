#include "runtime-lite/slot_store.h"

#include <unistd.h>

#include <charconv>
#include <cmath>

#include "format/file.h"

namespace omf {
namespace {

char other_than(char slot) { return slot == 'a' ? 'b' : 'a'; }

}  // namespace

SlotStore::Slot SlotStore::examine(char name) const {
  if (::access(path_of(name).c_str(), F_OK) != 0) return {name, false, 0, "empty"};
  try {
    return {name, false, read_container(read_file(path_of(name)), keys_).version, ""};
  } catch (const Error& error) {
    return {name, false, 0, error.what()};
  }
}

SlotStore::State SlotStore::read_state() const {
  const std::string path = folder_ + "/active";
  const std::string text(::access(path.c_str(), R_OK) == 0 ? read_file(path).view() : "");
  State state;
  if (text.size() > 3 && (text[0] == 'a' || text[0] == 'b') &&
      *std::from_chars(&text[2], &text.back(), state.version).ptr == '\n') {
    return {text[0], state.version};
  }
  // Without a readable record, the newest model that works is the active one.
  const Slot a = examine('a');
  const Slot b = examine('b');
  const Slot& newest = b.fault.empty() && (!a.fault.empty() || b.version > a.version) ? b : a;
  return {newest.name, newest.version};
}

void SlotStore::write_state(const State& state) const {
  StagedFile(folder_ + "/active", cat(std::string(1, state.active), " ", state.version, "\n")).commit();
}

std::array<SlotStore::Slot, 2> SlotStore::status() const {
  const char active = read_state().active;
  std::array<Slot, 2> slots{examine(active), examine(other_than(active))};
  slots[0].active = true;
  return slots;
}

void SlotStore::install(const Bytes& file, bool allow_downgrade, const Use& test) const {
  const uint64_t version = verify_container(file, keys_.verify).model_version;
  const FolderLock lock(folder_);
  const State state = read_state();
  if (version < state.version && !allow_downgrade) {
    fail_as(ErrorKind::kDowngrade, "model version ", version, " is older than the installed ", state.version,
            "; allow a downgrade if that is meant");
  }
  const auto [active, spare] = status();
  const bool keeps_active = active.fault.empty() || (!spare.fault.empty() && active.fault != "empty");
  const char target = keeps_active ? spare.name : active.name;

  remove_abandoned_files(folder_);
  StagedFile staged(path_of(target), file.view());
  with_context("the new model was not installed", [&] { test(staged.read_back()); });
  staged.commit();
  write_state({target, version});
}

void SlotStore::roll_back() const {
  const FolderLock lock(folder_);
  const Slot spare = status()[1];
  require(spare.fault.empty(), "there is no model to roll back to; the other slot is: ", spare.fault);
  write_state({spare.name, spare.version});
}

bool SlotStore::open(const Use& use) const {
  const char active = read_state().active;
  try {
    use(read_file(path_of(active)));
    return true;
  } catch (const Error& error) {
    try {
      use(read_file(path_of(other_than(active))));
      return false;
    } catch (const Error&) {
      fail_as(error.kind(), folder_, " holds no working model: ", error.what());
    }
  }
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
