#include "cli/key_flags.h"

#include <cstdlib>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

/// Whether a value is the text of a key, in PEM or hexadecimal, and not the name of its file.
bool looks_like_key(const std::string& value) {
  constexpr size_t kShortestKey = 32;
  const bool is_hexadecimal = value.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos;
  return value.starts_with("-----") || (is_hexadecimal && value.size() >= kShortestKey);
}

template <class Key>
std::optional<Key> load(const char* flag, const std::string& path, const char* variable,
                        Key (*parse)(std::string_view)) {
  if (path.empty()) {
    const char* text = std::getenv(variable);
    if (text == nullptr) return std::nullopt;
    // CI gives an empty value for a secret that a job may not see. Carrying on would ship an unprotected model.
    require(*text != 0, variable, " is set but empty; give it the key, or unset it");
    return with_context(variable, [&] { return parse(text); });
  }
  if (looks_like_key(path))  // It is not echoed.
    fail_as(ErrorKind::kUsage, flag, " takes a file, never the key itself; a secret can go in ", variable);
  std::string text = read_text_file(path);
  const Key key = with_context(path, [&] { return parse(text); });
  crypto::wipe(text.data(), text.size());
  return key;
}

}  // namespace

Flags KeyFlags::writer_flags() {
  return {{"--sign-key", "FILE", path_to_read(sign), "Sign with this Ed25519 key (or set OMFORGE_SIGN_KEY)"},
          {"--encrypt-key", "FILE", path_to_read(encrypt), "Encrypt with this key (or set OMFORGE_ENCRYPT_KEY)"}};
}

Flags KeyFlags::reader_flags() {
  return {
      {"--verify-key", "FILE", path_to_read(verify), "Require a signature by a key in it (or set OMFORGE_VERIFY_KEY)"},
      {"--decrypt-key", "FILE", path_to_read(decrypt), "The encryption key (or set OMFORGE_DECRYPT_KEY)"}};
}

SealKeys KeyFlags::for_writing() const {
  return {load("--sign-key", sign, "OMFORGE_SIGN_KEY", crypto::parse_signing_key),
          load("--encrypt-key", encrypt, "OMFORGE_ENCRYPT_KEY", parse_encryption_key)};
}

OpenKeys KeyFlags::for_reading() const {
  return {load("--verify-key", verify, "OMFORGE_VERIFY_KEY", parse_trusted_keys),
          load("--decrypt-key", decrypt, "OMFORGE_DECRYPT_KEY", parse_encryption_key)};
}

}  // namespace omf
