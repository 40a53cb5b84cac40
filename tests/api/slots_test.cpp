#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "api/fixture.h"
#include "helpers/single_op.h"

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

}  // namespace
}  // namespace omf::test
