#include "format/keys.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <vector>

#include "format/error.h"
#include "format/file.h"

namespace omf {

OpenKeys matching_keys(const SealKeys& keys) {
  OpenKeys result{std::nullopt, keys.encrypt};
  if (keys.sign) result.verify = crypto::public_half(*keys.sign);
  return result;
}

TrustedKeys parse_trusted_keys(std::string_view pem) {
  constexpr std::string_view kStart = "-----BEGIN PUBLIC KEY-----";
  const auto take_key = [&] {
    const size_t end = std::min(pem.find(kStart, pem.find(kStart) + 1), pem.size());
    const crypto::VerifyKey key = crypto::parse_verify_key(pem.substr(0, end));
    pem.remove_prefix(end);
    return key;
  };
  TrustedKeys trusted(take_key());
  while (!pem.empty()) trusted.keys.push_back(take_key());
  return trusted;
}

std::optional<std::string> from_hex(std::string_view text) {
  constexpr std::string_view kIgnored = " \t\r\n\xEF\xBB\xBF";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kIgnored)));
  text = text.substr(0, text.find_last_not_of(kIgnored) + 1);
  if (text.size() % 2 != 0 || text.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos)
    return std::nullopt;
  std::string bytes(text.size() / 2, '\0');
  for (size_t at = 0; at < bytes.size(); ++at)
    std::from_chars(&text[2 * at], &text[2 * at] + 2, reinterpret_cast<uint8_t&>(bytes[at]), 16);
  return bytes;
}

crypto::EncryptionKey parse_encryption_key(std::string_view text) {
  crypto::EncryptionKey key;
  std::optional<std::string> bytes = from_hex(text);
  require(bytes && bytes->size() == key.bytes.size(),
          "an encryption key is 64 hexadecimal digits, like encrypt.key from `omforge keygen`");
  std::memcpy(key.bytes.data(), bytes->data(), bytes->size());
  crypto::wipe(bytes->data(), bytes->size());
  return key;
}

crypto::EncryptionKey derive_model_key(std::string_view seed, std::string_view app_id) {
  constexpr size_t kLeastSeedBytes = 16;
  constexpr size_t kLongestAppId = 1024;
  if (seed.size() < kLeastSeedBytes)
    fail_as(ErrorKind::kUsage, "a seed needs at least ", kLeastSeedBytes, " random bytes");
  if (app_id.empty() || app_id.size() > kLongestAppId)
    fail_as(ErrorKind::kUsage, "an app id has 1 to ", kLongestAppId, " bytes");
  return crypto::derive_key(seed, "omforge model key v1", app_id);
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

void generate_key_files(const std::string& folder) {
  crypto::SigningKey signing;
  crypto::EncryptionKey encryption;
  crypto::fill_random(signing.bytes.data(), signing.bytes.size());
  crypto::fill_random(encryption.bytes.data(), encryption.bytes.size());

  std::vector<std::string> created;
  const auto create = [&](const char* name, std::string text, unsigned mode) {
    const std::string path = folder + "/" + name;
    create_file(path, text, mode);
    crypto::wipe(text.data(), text.size());
    created.push_back(path);
  };
  try {
    create("sign.pem", to_pem(signing), 0600);
    create("verify.pem", to_pem(crypto::public_half(signing)), 0644);
    create("encrypt.key", to_hex(crypto::view(encryption.bytes)) + "\n", 0600);
  } catch (...) {
    // A partial set would pair a new key with an old one.
    for (const std::string& path : created) ::unlink(path.c_str());
    throw;
  }
}

}  // namespace omf
