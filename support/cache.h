#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/crypto.h"
#include "format/error.h"

namespace omf {

/// Values as bytes, such that different sequences of the same types never give the same bytes.
class Packer {
 public:
  template <class... Values>
  Packer& add(const Values&... values) {
    (put(values), ...);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  template <class Value>
  void put(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
      put(uint64_t{std::string_view(value).size()});
      bytes_ += value;
    } else {
      put(uint64_t{std::size(value)});
      for (const auto& element : value) put(element);
    }
  }

  std::string bytes_;
};

/// Reads back a Packer's numbers, strings and vectors.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void read(Values&... values) {
    (take(values), ...);
  }

 private:
  template <class Value>
  void take(Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      require(rest_.size() >= sizeof(value), "a cache entry is cut short");
      rest_.copy(reinterpret_cast<char*>(&value), sizeof(value));
      rest_.remove_prefix(sizeof(value));
    } else {
      uint64_t count = 0;
      take(count);
      require(count <= rest_.size(), "a cache entry is cut short");
      value.resize(count);
      for (auto& element : value) take(element);
    }
  }

  std::string_view rest_;
};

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

  std::optional<std::string> find(std::string_view inputs) const;
  void store(std::string_view inputs, std::string_view content) const;

 private:
  std::filesystem::path path_of(std::string_view inputs) const;
  crypto::EncryptionKey entry_key(std::string_view salt) const;

  std::filesystem::path folder_;
  std::string tool_;
  std::optional<crypto::EncryptionKey> key_;
  std::function<void(const std::string&)> notice_;
};

}  // namespace omf
