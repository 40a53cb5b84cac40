// For a build without OpenSSL. It opens plain containers only, and cannot check their checksum.

#include "format/crypto.h"
#include "format/error.h"

namespace omf::crypto {
namespace {

[[noreturn]] void missing() {
  unsupported("this build has no cryptography; it opens only unencrypted files, without a key");
}

}  // namespace

bool available() { return false; }

void wipe(void* data, size_t size) {
  for (size_t at = 0; at < size; ++at) static_cast<volatile uint8_t*>(data)[at] = 0;
}

void fill_random(uint8_t*, size_t) { missing(); }
Digest sha256(std::string_view) { missing(); }
EncryptionKey derive_key(std::string_view, std::string_view, std::string_view) { missing(); }
void encrypt(const EncryptionKey&, const Nonce&, std::string_view, std::string_view, uint8_t*) { missing(); }
bool decrypt(const EncryptionKey&, const Nonce&, std::string_view, std::string_view, uint8_t*) { missing(); }
VerifyKey public_half(const SigningKey&) { missing(); }
Signature sign(const SigningKey&, std::string_view) { missing(); }
bool verify(const VerifyKey&, std::string_view, const Signature&) { missing(); }
SigningKey parse_signing_key(std::string_view) { missing(); }
VerifyKey parse_verify_key(std::string_view) { missing(); }
std::string to_pem(const SigningKey&) { missing(); }
std::string to_pem(const VerifyKey&) { missing(); }

}  // namespace omf::crypto
