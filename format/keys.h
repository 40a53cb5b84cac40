#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/crypto.h"

namespace omf {

/// What a writer protects a container with.
struct SealKeys {
  std::optional<crypto::SigningKey> sign;
  std::optional<crypto::EncryptionKey> encrypt;
};

/// A signature by any one of them will do, so that a fleet can change its signing key.
struct TrustedKeys {
  TrustedKeys(const crypto::VerifyKey& first) : keys{first} {}

  std::vector<crypto::VerifyKey> keys;
};

/// What a reader brings. Giving `verify` makes a signature required.
struct OpenKeys {
  std::optional<TrustedKeys> verify;
  std::optional<crypto::EncryptionKey> decrypt;
};

/// The keys that open what `keys` seal.
OpenKeys matching_keys(const SealKeys& keys);

/// Reads one verify.pem, or several that have been joined.
TrustedKeys parse_trusted_keys(std::string_view pem);
/// Reads 64 hexadecimal digits, with any white space or byte order mark around them.
crypto::EncryptionKey parse_encryption_key(std::string_view text);
std::string to_hex(std::string_view bytes);
/// The bytes, if the text is nothing but hexadecimal with white space or a byte order mark around it.
std::optional<std::string> from_hex(std::string_view text);

/// A key for one app's models on the devices that share a secret seed.
crypto::EncryptionKey derive_model_key(std::string_view seed, std::string_view app_id);

/// Writes new sign.pem, verify.pem and encrypt.key into an existing folder. Never replaces a file.
void generate_key_files(const std::string& folder);

}  // namespace omf
