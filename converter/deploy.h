#pragma once

#include "converter/options.h"

/// What is done with a finished container: protecting it, and installing it.
namespace omf {

struct SealOptions {
  std::string container, output;  ///< Without an output, the container is replaced.
  std::optional<uint64_t> model_version;
  OpenKeys old_keys;
  SealKeys new_keys;
};

/// Signs, encrypts or re-keys a container. It never takes protection away.
std::string seal(const SealOptions& options);

/// Writes a new key file, from a file that holds a seed in hexadecimal.
void write_derived_key(const std::string& seed_path, const std::string& app_id, const std::string& output);

/// Each gives the state of the store afterwards, as text.
std::string install_into_slots(const std::string& folder, const std::string& container, const OpenKeys& keys,
                               bool allow_downgrade);
std::string roll_back_slots(const std::string& folder, const OpenKeys& keys);

struct SlotSummary {
  std::string text;
  bool usable;
};
SlotSummary describe_slots(const std::string& folder, const OpenKeys& keys);

}  // namespace omf
