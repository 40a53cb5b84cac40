#include "format/keys.h"

#include <unistd.h>

#include <charconv>
#include <vector>

#include "format/error.h"
#include "format/file.h"

namespace omf {

OpenKeys matching_keys(const SealKeys& keys) {
  OpenKeys result{std::nullopt, keys.encrypt};
  if (keys.sign) result.verify = crypto::public_half(*keys.sign);
  return result;
}

crypto::EncryptionKey parse_encryption_key(std::string_view text) {
  constexpr std::string_view kIgnored = " \t\r\n\xEF\xBB\xBF";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kIgnored)));
  text = text.substr(0, text.find_last_not_of(kIgnored) + 1);
  crypto::EncryptionKey key;
  bool valid = text.size() == 2 * key.bytes.size();
  for (size_t index = 0; valid && index < key.bytes.size(); ++index) {
    const char* digits = text.data() + 2 * index;
    valid = std::from_chars(digits, digits + 2, key.bytes[index], 16).ptr == digits + 2;
  }
  require(valid, "an encryption key is 64 hexadecimal digits, like encrypt.key from `omforge keygen`");
  return key;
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
