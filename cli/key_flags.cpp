#include "cli/key_flags.h"

#include <cstdlib>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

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
  // Not echoed, in case it is a key.
  const bool looks_like_key =
      path.starts_with("-----") ||
      (path.size() >= 32 && path.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos);
  if (looks_like_key)
    fail_as(ErrorKind::kUsage, flag, " takes a file, never the key itself; a secret can go in ", variable);
  std::string text = read_text_file(path);
  const Key key = with_context(path, [&] { return parse(text); });
  crypto::wipe(text.data(), text.size());
  return key;
}

}  // namespace

Flags KeyFlags::writer_flags() {
  return {{"--sign-key", "FILE", into(sign), "Sign with this Ed25519 key (or set OMFORGE_SIGN_KEY)"},
          {"--encrypt-key", "FILE", into(encrypt), "Encrypt with this key (or set OMFORGE_ENCRYPT_KEY)"}};
}

Flags KeyFlags::reader_flags() {
  return {{"--verify-key", "FILE", into(verify), "Require a signature by this key (or set OMFORGE_VERIFY_KEY)"},
          {"--decrypt-key", "FILE", into(decrypt), "The encryption key (or set OMFORGE_DECRYPT_KEY)"}};
}

SealKeys KeyFlags::for_writing() const {
  return {load("--sign-key", sign, "OMFORGE_SIGN_KEY", crypto::parse_signing_key),
          load("--encrypt-key", encrypt, "OMFORGE_ENCRYPT_KEY", parse_encryption_key)};
}

OpenKeys KeyFlags::for_reading() const {
  return {load("--verify-key", verify, "OMFORGE_VERIFY_KEY", crypto::parse_verify_key),
          load("--decrypt-key", decrypt, "OMFORGE_DECRYPT_KEY", parse_encryption_key)};
}

}  // namespace omf
