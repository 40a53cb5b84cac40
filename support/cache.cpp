#include "support/cache.h"

#include <nlohmann/json.hpp>

#include "format/error.h"
#include "format/file.h"
#include "format/keys.h"

namespace omf {
namespace {

// An entry is this tag, 32 bytes and the content. The bytes are its checksum or, if it is encrypted, its salt.
constexpr std::string_view kEntryTag = "omfcach1";
constexpr size_t kEntryHeaderBytes = kEntryTag.size() + sizeof(crypto::Digest);

/// Covers the name too, so that an entry cannot stand in for another.
crypto::Digest entry_checksum(const std::string& name, std::string_view content) {
  return crypto::sha256(cat(name, crypto::view(crypto::sha256(content))));
}

/// Parts that each start with their length cannot run into each other.
std::string with_length(std::string_view part) {
  const uint64_t length = part.size();
  return cat(std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)), part);
}

std::string cbor_of(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return bytes;
}

}  // namespace

std::string digest_of_value(const nlohmann::json& value) {
  return to_hex(crypto::view(crypto::sha256(cbor_of(value))));
}

std::optional<nlohmann::json> Cache::load(const nlohmann::json& inputs) const {
  const std::optional<std::string> content = load_bytes(cbor_of(inputs));
  if (!content) return std::nullopt;
  nlohmann::json entry = nlohmann::json::from_cbor(*content, /*strict=*/true, /*allow_exceptions=*/false);
  if (entry.is_discarded()) return std::nullopt;
  return std::make_optional(std::move(entry));
}

void Cache::save(const nlohmann::json& inputs, const nlohmann::json& entry) const {
  save_bytes(cbor_of(inputs), cbor_of(entry));
}

crypto::Digest digest_of_file(const std::string& path) {
  require(std::filesystem::is_regular_file(path), path, " is not a regular file");
  return crypto::sha256(read_file(path).view());
}

std::filesystem::path Cache::path_of(std::string_view inputs) const {
  crypto::Digest digest = crypto::sha256(cat(with_length(kEntryTag), with_length(tool_), with_length(inputs)));
  if (key_) digest = crypto::derive_key(crypto::view(key_->bytes), crypto::view(digest), "omforge cache v1 name").bytes;
  const std::string name = to_hex(crypto::view(digest));
  return folder_ / name.substr(0, 2) / name;
}

// Each key seals one entry, so the nonce can be zero.
crypto::EncryptionKey Cache::entry_key(std::string_view salt) const {
  return crypto::derive_key(crypto::view(key_->bytes), salt, "omforge cache v1 content");
}

std::optional<std::string> Cache::load_bytes(std::string_view inputs) const {
  const std::filesystem::path path = path_of(inputs);
  const std::string name = path.filename();
  Bytes file;
  try {
    file = read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t overhead = kEntryHeaderBytes + (key_ ? crypto::kTagBytes : 0);
  if (file.size() < overhead || !file.view().starts_with(kEntryTag)) return std::nullopt;
  const std::string_view check = file.view().substr(kEntryTag.size(), sizeof(crypto::Digest));
  const std::string_view stored = file.view().substr(kEntryHeaderBytes);
  std::string content(stored.substr(0, file.size() - overhead));
  const bool intact =
      key_ ? crypto::decrypt(entry_key(check), {}, name, stored, reinterpret_cast<uint8_t*>(content.data()))
           : crypto::view(entry_checksum(name, content)) == check;
  if (!intact) return std::nullopt;
  // A hit renews the entry's time, so that unused ones can be found by their age.
  std::error_code read_only;
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), read_only);
  return content;
}

void Cache::save_bytes(std::string_view inputs, std::string_view content) const {
  const std::filesystem::path path = path_of(inputs);
  const std::string name = path.filename();
  try {
    crypto::Digest check{};
    if (key_) {
      crypto::fill_random(check.data(), check.size());
    } else {
      check = entry_checksum(name, content);
    }
    std::string entry = cat(kEntryTag, crypto::view(check), content);
    if (key_) {
      entry.append(crypto::kTagBytes, 0);
      crypto::encrypt(entry_key(crypto::view(check)), {}, name, content,
                      reinterpret_cast<uint8_t*>(entry.data()) + kEntryHeaderBytes);
    }
    std::filesystem::create_directories(path.parent_path());
    write_file(path, entry);
  } catch (const std::runtime_error& error) {
    notice_(cat("the cache is not being filled: ", error.what()));
  }
}

}  // namespace omf
