#pragma once

#include <string>

#include "format/keys.h"
#include "format/serialize.h"

/// The .omf file, as specified in docs/container.md.
namespace omf {

/// What anyone can learn about a container, without a key.
struct ContainerInfo {
  uint32_t version = 0;
  bool is_signed = false, is_encrypted = false, is_compressed = false;
  std::string signer;  ///< The id of the key that the file claims to be signed with.
  uint64_t file_bytes = 0, weight_bytes = 0;
  uint64_t model_version = 0;
  uint32_t rollout = kRolloutSteps;
  std::string digest;  ///< The file's checksum, in hexadecimal. It tells containers apart.
};

/// Compresses, encrypts and signs. Without an encryption key, equal models give equal bytes. A file that is neither
/// compressed nor encrypted is used in place when it is mapped.
std::string write_container(const Model& model, const SealKeys& keys = {}, bool compress = true);

bool looks_like_container(const Bytes& file);
/// What the header claims. Only the file's length is checked.
ContainerInfo peek_container(const Bytes& file);
/// Checks the length and checksum and, given keys, that the file is signed with one of them.
ContainerInfo verify_container(const Bytes& file, const std::optional<TrustedKeys>& trusted);
/// Verifies, decrypts, decompresses and validates.
Model read_container(const Bytes& file, const OpenKeys& keys = {}, ContainerInfo* info = nullptr);
/// The same from a path, which errors then name.
Model open_container(const std::string& path, const OpenKeys& keys = {}, ContainerInfo* info = nullptr);

/// A short name for a public key, in hexadecimal.
std::string key_id(const crypto::VerifyKey& key);

}  // namespace omf
