#pragma once

#include <optional>
#include <string>

#include "format/container.h"
#include "runtime-lite/updates/slot_store.h"

/// What is done with a finished container: checking it, protecting it, and installing it.
namespace omf {

struct Verification {
  ContainerInfo file;
  bool signature_checked = false, model_checked = false;
};

/// Checks a container as far as the keys allow. Throws if a check fails.
Verification verify(const std::string& path, const OpenKeys& keys);

struct SealOptions {
  std::string container, output;  ///< Without an output, the container is replaced.
  std::optional<uint64_t> model_version;
  std::optional<double> rollout;  ///< The share of the devices that are to take it.
  OpenKeys old_keys;
  SealKeys new_keys;

  const std::string& destination() const { return output.empty() ? container : output; }
};

/// Signs, encrypts or re-keys a container, and describes the new file. It never takes protection away.
ContainerInfo seal(const SealOptions& options);

struct BundleOptions {
  std::vector<std::string> containers;
  std::vector<std::string> names;  ///< Of their precisions. Without any, each is named by its kind of quantization.
  std::string output;
  OpenKeys old_keys;
  SealKeys new_keys;
};

/// Joins containers of one model as the precisions of a new one, and gives their names. It never takes protection away.
std::vector<std::string> bundle(const BundleOptions& options);

/// The kernels that some containers need, sorted, as OMFORGE_OPERATORS takes them.
std::string needed_operators(const std::vector<std::string>& containers, const OpenKeys& keys);

/// Writes a new key file, from a file that holds a seed in hexadecimal.
void write_derived_key(const std::string& seed_path, const std::string& app_id, const std::string& output);

/// Makes a container the active one of a SlotStore, if it verifies and passes its self-test.
void install_into_slots(const std::string& folder, const std::string& container, const OpenKeys& keys,
                        const InstallOptions& options);

}  // namespace omf
