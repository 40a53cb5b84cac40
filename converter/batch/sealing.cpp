#include "converter/batch/sealing.h"

#include <filesystem>

#include "format/container.h"
#include "format/error.h"
#include "format/file.h"

namespace omf {
namespace {

constexpr const char* kKeyAdvice = "give the keys as files that every node can read, with --sign-key and --encrypt-key";

void check_seal(const Bytes& file, const SealKeys& keys) {
  const OpenKeys open_keys = matching_keys(keys);
  const ContainerInfo info = verify_container(file, open_keys.verify);
  if (!keys.encrypt) return;
  require(info.is_encrypted, "it is not encrypted");
  read_container(file, open_keys);  // Only opening it shows that the key was ours.
}

}  // namespace

void check_keys_arrived(const SealDemand& demand, const SealKeys& keys) {
  require(!demand.is_signed || keys.sign.has_value(), "OMFORGE_SIGN_KEY did not reach the job; ", kKeyAdvice);
  require(!demand.is_encrypted || keys.encrypt.has_value(), "OMFORGE_ENCRYPT_KEY did not reach the job; ", kKeyAdvice);
}

void check_sealed(JobResult& result, const SealKeys& keys) {
  const std::string path = result.container;
  std::error_code absent;
  const bool went_to_a_device = std::filesystem::is_other(path, absent);
  if (path.empty() || went_to_a_device || (!keys.sign && !keys.encrypt)) return;
  const auto reject = [&](const std::string& message) {
    result.status = JobStatus::kFailed;
    result.message = message;
    result.container.clear();
  };
  Bytes file;
  try {
    file = read_file(path);
  } catch (const Error& error) {
    return reject(cat("cannot check that its container is sealed: ", error.what()));
  }
  try {
    check_seal(file, keys);
  } catch (const Error& error) {
    std::error_code stays;
    std::filesystem::remove(path, stays);
    reject(cat(path, " came back without the protection that was asked for (", error.what(), "), and ",
               stays ? "must not be used; " : "was removed; ", kKeyAdvice));
  }
}

}  // namespace omf
