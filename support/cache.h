#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "format/crypto.h"

namespace omf {

/// The SHA-256 of a regular file.
crypto::Digest digest_of_file(const std::string& path);

/// The SHA-256 of a value's CBOR, in hexadecimal. Values that differ never have the same CBOR.
std::string digest_of_value(const nlohmann::json& value);

/// A folder of entries, each named by a hash of everything that went into it; see docs/batch.md. Any number of
/// processes may share it, and any entry may be deleted at any time.
class Cache {
 public:
  /// `tool` tells builds apart. With a key, entries are encrypted, and found only by holders of that key.
  Cache(std::filesystem::path folder, std::string tool, std::optional<crypto::EncryptionKey> key,
        std::function<void(const std::string&)> notice)
      : folder_(std::move(folder)), tool_(std::move(tool)), key_(std::move(key)), notice_(std::move(notice)) {}

  /// The entry that was saved for these inputs. Gives nothing if it is absent or damaged.
  std::optional<nlohmann::json> load(const nlohmann::json& inputs) const;
  /// Both are stored as CBOR, so floats keep every bit and strings may hold any bytes. A failure is only a notice.
  void save(const nlohmann::json& inputs, const nlohmann::json& entry) const;

  /// What load() decodes: the content of the entry, checked and decrypted. This layer is the same in every release.
  std::optional<std::string> load_bytes(std::string_view inputs) const;

 private:
  void save_bytes(std::string_view inputs, std::string_view content) const;
  std::filesystem::path path_of(std::string_view inputs) const;
  crypto::EncryptionKey entry_key(std::string_view salt) const;

  std::filesystem::path folder_;
  std::string tool_;
  std::optional<crypto::EncryptionKey> key_;
  std::function<void(const std::string&)> notice_;
};

}  // namespace omf
