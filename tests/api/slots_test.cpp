#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "api/fixture.h"
#include "helpers/single_op.h"
#include "runtime-lite/updates/rollout.h"

// The linker sends the library's calls that change the disk through here.
namespace {

enum class Fault { kNone, kKill, kFullDisk };
Fault fault = Fault::kNone;
int calls_until_fault = 0;

bool disk_is_full() {
  if (fault == Fault::kNone || calls_until_fault-- > 0) return false;
  if (fault == Fault::kKill) ::raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

}  // namespace

static bool links_are_forbidden = false;

extern "C" {
decltype(write) __real_write;
decltype(fsync) __real_fsync;
decltype(linkat) __real_linkat;
decltype(rename) __real_rename;

/// Writes little at a time, so that a fault can come in the middle of a file.
ssize_t __wrap_write(int fd, const void* data, size_t size) {
  return disk_is_full() ? -1 : __real_write(fd, data, std::min<size_t>(size, 700));
}
int __wrap_fsync(int fd) { return disk_is_full() ? -1 : __real_fsync(fd); }
int __wrap_linkat(int from_fd, const char* from, int to_fd, const char* to, int flags) {
  if (links_are_forbidden) {
    errno = EACCES;
    return -1;
  }
  return disk_is_full() ? -1 : __real_linkat(from_fd, from, to_fd, to, flags);
}
int __wrap_rename(const char* from, const char* to) { return disk_is_full() ? -1 : __real_rename(from, to); }
}

namespace omf::test {
namespace {

class StoreFixture : protected ApiFixture {
 protected:
  std::string release(uint64_t version) const {
    Model model = reopened();
    model.version = version;
    return folder.write(cat(version, ".omf"), write_container(model, keys));
  }

  omf_status install(const std::string& path, omf_install_options how = {}) const {
    how.struct_size = sizeof(how);
    return omf_slot_install(store.c_str(), path.c_str(), &options, &how);
  }

  /// The version of the model that an app gets, once that has given the right answer.
  uint64_t served() {
    omf_model* loaded = nullptr;
    REQUIRE_OK(omf_slot_load(store.c_str(), &options, &loaded, &fell_back));
    const ModelHandle model(loaded, omf_model_release);
    CHECK(infer(session_of(model).get()) == expected);
    return omf_model_version(loaded);
  }

  std::string store = folder / "store";
  int fell_back = -1;
};

TEST_CASE_METHOD(StoreFixture, "Updates go forward unless asked, and can be rolled back", "[slots]") {
  REQUIRE_OK(install(release(5)));
  CHECK(omf_slot_rollback(store.c_str(), &options) == OMF_ERROR_INPUT);
  REQUIRE_OK(install(release(7)));
  CHECK(install(release(6)) == OMF_ERROR_DOWNGRADE);
  CHECK(served() == 7);
  REQUIRE_OK(omf_slot_rollback(store.c_str(), &options));
  CHECK(served() == 5);
  REQUIRE_OK(install(release(2), {0, 1, nullptr, nullptr}));
  CHECK(served() == 2);
  CHECK(fell_back == 0);
}

TEST_CASE_METHOD(StoreFixture, "Updates work where a sandbox forbids links", "[slots]") {
  links_are_forbidden = true;
  CHECK(install(release(5)) == OMF_OK);
  CHECK(install(release(7)) == OMF_OK);
  CHECK(omf_slot_rollback(store.c_str(), &options) == OMF_OK);
  links_are_forbidden = false;
  CHECK(served() == 5);
}

TEST_CASE_METHOD(StoreFixture, "A model that does not verify or work changes nothing", "[slots]") {
  REQUIRE_OK(install(release(1)));
  REQUIRE_OK(install(release(2)));
  Model model = reopened();
  model.version = 3;
  CHECK(install(folder.write("unsigned.omf", write_container(model))) == OMF_ERROR_VERIFICATION);
  CHECK(install(release(3), {0, 0, [](const omf_model*, void*) { return 0; }, nullptr}) == OMF_ERROR_INPUT);

  const Tensor one = Tensor::of_floats({1}, {1});
  model.programs = {single_op_program(Binary{}, {one, Tensor::of_floats({1}, {NAN})}, {}, 1)};
  CHECK(install(folder.write("nan.omf", write_container(model, keys))) == OMF_ERROR_INPUT);
  CHECK_CONTAINS(omf_last_error(), "NaN");

  CHECK(served() == 2);
  REQUIRE_OK(omf_slot_rollback(store.c_str(), &options));
  CHECK(served() == 1);
}

TEST_CASE_METHOD(StoreFixture, "Damage to the active slot or the record is survived", "[slots]") {
  REQUIRE_OK(install(release(1)));
  REQUIRE_OK(install(release(5)));
  SECTION("slot") {
    folder.write("store/b.omf", "damaged");
    CHECK(served() == 1);
    CHECK(fell_back == 1);
  }
  SECTION("record") {
    folder.write("store/active", "?");
    CHECK(served() == 5);
  }
  CHECK(install(release(3)) == OMF_ERROR_DOWNGRADE);
  REQUIRE_OK(install(release(6)));
  CHECK(served() == 6);
  REQUIRE_OK(omf_slot_rollback(store.c_str(), &options));
  CHECK(served() < 6);
}

TEST_CASE_METHOD(StoreFixture, "A kill or a full disk at any step of an install leaves a working model", "[slots]") {
  const Fault injected = GENERATE(Fault::kKill, Fault::kFullDisk);
  const bool damaged = GENERATE(false, true);
  int step = 0;
  for (bool finished = false; !finished; ++step) {
    INFO("step " << step);
    store = folder / cat("store", step);
    REQUIRE_OK(install(release(1)));
    REQUIRE_OK(install(release(2)));
    if (damaged) folder.write(cat("store", step, "/b.omf"), "damaged");
    const std::string update = release(3);

    const pid_t child = ::fork();
    if (child == 0) {
      fault = injected;
      calls_until_fault = step;
      ::_exit(install(update));
    }
    int status = 0;
    REQUIRE(::waitpid(child, &status, 0) == child);
    finished = status == 0;
    const uint64_t version = served();
    CHECK((version == 3 || (!finished && version == (damaged ? 1 : 2))));

    REQUIRE_OK(install(update));
    CHECK(served() == 3);
    CHECK(std::distance(std::filesystem::directory_iterator(store), {}) == 3);
  }
  CHECK(step > 10);
}

class TrialFixture : protected StoreFixture {
 protected:
  TrialFixture() { REQUIRE_OK(install(release(1))); }

  omf_status install_on_trial(const std::string& path, size_t failures = 2) const {
    return install(path, {0, 0, nullptr, nullptr, failures});
  }

  ModelHandle open() const {
    omf_model* loaded = nullptr;
    omf_slot_load(store.c_str(), &options, &loaded, nullptr);
    return {loaded, omf_model_release};
  }

  static omf_trial trial_of(const ModelHandle& model) {
    omf_trial trial = OMF_TRIAL_NONE;
    REQUIRE_OK(omf_model_trial(model.get(), &trial));
    return trial;
  }

  /// Whether it came to its end.
  template <class Action>
  static bool in_another_process(Action action) {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(action());
    int status = 0;
    REQUIRE(::waitpid(child, &status, 0) == child);
    return status == 0;
  }

  void crash_in_use() const {
    in_another_process([&] {
      const ModelHandle model = open();
      return ::raise(SIGKILL);
    });
  }
};

TEST_CASE_METHOD(TrialFixture, "Crashes on trial roll a model back for good", "[slots]") {
  const std::string update = release(2);
  REQUIRE_OK(install_on_trial(update));
  for (int start = 0; start < 3; ++start) CHECK(served() == 2);
  {
    const std::array in_use{open(), open(), open()};
    CHECK(trial_of(in_use[2]) == OMF_TRIAL_RUNNING);
  }
  crash_in_use();
  REQUIRE_OK(install_on_trial(update));  // That does not wipe the slate clean.
  CHECK(served() == 2);
  crash_in_use();
  CHECK((served() == 1 && fell_back == 1));
  CHECK(install(release(2), {0, 1}) == OMF_ERROR_DECLINED);
  CHECK(omf_slot_rollback(store.c_str(), &options) == OMF_ERROR_INPUT);
  REQUIRE_OK(install_on_trial(release(3)));
  CHECK(served() == 3);
}

TEST_CASE_METHOD(TrialFixture, "A model that is confirmed, or was never on trial, stays", "[slots]") {
  if (GENERATE(true, false)) {
    REQUIRE_OK(install_on_trial(release(2)));
    crash_in_use();
    const ModelHandle model = open();
    REQUIRE_OK(omf_model_confirm(model.get()));
    CHECK(trial_of(model) == OMF_TRIAL_NONE);
  } else {
    REQUIRE_OK(install(release(2)));
  }
  for (int start = 0; start < 3; ++start) crash_in_use();
  CHECK(served() == 2);
  CHECK(std::distance(std::filesystem::directory_iterator(store), {}) == 3);
}

TEST_CASE_METHOD(TrialFixture, "Failed runs end a trial", "[slots]") {
  Model gathers{{single_op_program(Gather{}, {Tensor::of_floats({2}, {1, 2}), Tensor::of_ints({1}, {0})})}};
  gathers.version = 2;
  REQUIRE_OK(install_on_trial(folder.write("gathers.omf", write_container(gathers, keys))));
  const ModelHandle model = open();
  const SessionHandle session = session_of(model);
  const std::array<int64_t, 1> out_of_range{7};
  CHECK(omf_session_run(session.get(), 0) == OMF_ERROR_ARGUMENT);  // The app's mistake does not count.
  for (const omf_trial expected_trial : {OMF_TRIAL_RUNNING, OMF_TRIAL_FAILED}) {
    for (const size_t index : {0, 1}) REQUIRE_OK(omf_session_set_input(session.get(), index, out_of_range.data(), 8));
    CHECK(omf_session_run(session.get(), 0) == OMF_ERROR_INPUT);
    CHECK(trial_of(model) == expected_trial);
  }
  CHECK(omf_model_confirm(model.get()) == OMF_ERROR_DECLINED);
  CHECK(served() == 1);
}

TEST_CASE_METHOD(TrialFixture, "One model on trial takes the place of another, not of the proven one", "[slots]") {
  CHECK(install_on_trial(release(1)) == OMF_ERROR_ARGUMENT);
  REQUIRE_OK(install_on_trial(release(2)));
  REQUIRE_OK(install_on_trial(release(3), 1));
  crash_in_use();
  CHECK(served() == 1);
}

TEST_CASE_METHOD(TrialFixture, "A kill or a full disk at any step of a trial leaves a working model", "[slots]") {
  const Fault injected = GENERATE(Fault::kKill, Fault::kFullDisk);
  const std::string stage = GENERATE("install", "load", "confirm", "roll back");
  int step = 0;
  for (bool finished = false; !finished; ++step) {
    INFO(stage << ", step " << step);
    store = folder / cat("store", step);
    REQUIRE_OK(install(release(1)));
    REQUIRE_OK(install_on_trial(release(2), 1));
    const std::string next = release(3);
    if (stage == "roll back") crash_in_use();

    finished = in_another_process([&] {
      fault = injected;
      calls_until_fault = step;
      if (stage == "install") install_on_trial(next, 1);
      if (stage != "install") {
        const ModelHandle model = open();
        if (stage == "confirm") omf_model_confirm(model.get());
      }
      return calls_until_fault < 0 ? 1 : 0;
    });
    const uint64_t version = served();
    if (finished) CHECK(version == (stage == "install" ? 3 : stage == "roll back" ? 1 : 2));
    // No interruption lets a model escape its trial.
    if (stage == "confirm") continue;
    crash_in_use();
    CHECK(served() == 1);
  }
  CHECK(step > 1);
}

TEST_CASE_METHOD(StoreFixture, "Raising the share of a roll-out only adds devices", "[slots]") {
  CHECK(rollout_place("watch-1") == 5454);  // By Python's hashlib.
  const auto takers = [](uint32_t share) {
    ContainerInfo info;
    info.rollout = share;
    std::vector<int> devices;
    for (int device = 0; device < 2000; ++device) {
      if (error_of([&] { check_rollout(info, cat("device", device)); }) == "no error") devices.push_back(device);
    }
    return devices;
  };
  const std::vector<int> few = takers(1000);
  const std::vector<int> half = takers(5000);
  CHECK((takers(0).empty() && few.size() > 160 && few.size() < 240 && half.size() > 930 && half.size() < 1070));
  CHECK(std::includes(half.begin(), half.end(), few.begin(), few.end()));

  Model model = reopened();
  const auto install_at = [&](uint32_t share, const char* device) {
    model.rollout = share;
    return install(folder.write("staged.omf", write_container(model, keys)), {0, 0, nullptr, nullptr, 0, device});
  };
  CHECK(install_at(5454, "watch-1") == OMF_ERROR_DECLINED);
  CHECK(install_at(kRolloutSteps - 1, nullptr) == OMF_ERROR_DECLINED);
  CHECK(install_at(5454 + 1, "watch-1") == OMF_OK);
}

TEST_CASE_METHOD(StoreFixture, "A device that trusts two keys takes what either has signed", "[slots]") {
  const SealKeys next_keys{crypto::SigningKey{}, keys.encrypt};
  Model model = reopened();
  model.version = 2;
  const std::string update = folder.write("next.omf", write_container(model, next_keys));
  REQUIRE_OK(install(release(1)));
  CHECK(install(update) == OMF_ERROR_VERIFICATION);
  const std::string both = verify_key + "\r\n\xEF\xBB\xBF" + crypto::to_pem(crypto::public_half(*next_keys.sign));
  options.verify_key = both.c_str();
  REQUIRE_OK(install(update));
  CHECK(served() == 2);
  REQUIRE_OK(omf_slot_rollback(store.c_str(), &options));
  CHECK(served() == 1);
}

TEST_CASE_METHOD(StoreFixture, "A store of the first release goes on working", "[slots]") {
  folder.write("store/b.omf", content_of(v1("model.omf")));
  const uint64_t first = reopened().version;
  folder.write("store/active", cat("b ", first, "\n"));
  CHECK((served() == first && fell_back == 0));
  REQUIRE_OK(install(release(first + 1), {0, 0, nullptr, nullptr, 1}));
  CHECK(content_of(store + "/active") == cat("a ", first + 1, "\ntrial 1\n"));
  REQUIRE_OK(omf_slot_rollback(store.c_str(), &options));
  CHECK(served() == first);
}

}  // namespace
}  // namespace omf::test
