#pragma once

#include <optional>
#include <string>

#include "format/container.h"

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
  OpenKeys old_keys;
  SealKeys new_keys;

  const std::string& destination() const { return output.empty() ? container : output; }
};

/// Signs, encrypts or re-keys a container, and describes the new file. It never takes protection away.
ContainerInfo seal(const SealOptions& options);

/// Writes a new key file, from a file that holds a seed in hexadecimal.
void write_derived_key(const std::string& seed_path, const std::string& app_id, const std::string& output);

/// Makes a container the active one of a SlotStore, if it verifies and passes its self-test.
void install_into_slots(const std::string& folder, const std::string& container, const OpenKeys& keys,
                        bool allow_downgrade);

}  // namespace omf
