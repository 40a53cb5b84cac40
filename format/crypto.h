#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

/// All the cryptography that containers need. crypto_openssl.cpp implements it; a platform without OpenSSL replaces
/// that one file.
namespace omf::crypto {

using Digest = std::array<uint8_t, 32>;
using Nonce = std::array<uint8_t, 12>;
using Signature = std::array<uint8_t, 64>;
constexpr size_t kTagBytes = 16;

template <size_t kSize>
std::string_view view(const std::array<uint8_t, kSize>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), kSize};
}

/// False in a build without cryptography, where all else but wipe() throws.
bool available();

/// Overwrites memory in a way that the compiler cannot remove.
void wipe(void* data, size_t size);
void fill_random(uint8_t* data, size_t size);

/// 32 secret bytes, wiped on destruction.
struct Secret {
  std::array<uint8_t, 32> bytes{};

  Secret() = default;
  Secret(const Secret&) = default;
  Secret& operator=(const Secret&) = default;
  ~Secret() { wipe(bytes.data(), bytes.size()); }
};

struct EncryptionKey : Secret {};
/// An Ed25519 private key.
struct SigningKey : Secret {};
/// An Ed25519 public key.
struct VerifyKey {
  std::array<uint8_t, 32> bytes{};
};

Digest sha256(std::string_view data);
/// HKDF-SHA-256.
EncryptionKey derive_key(std::string_view secret, std::string_view salt, std::string_view purpose);

/// AES-256-GCM. Writes plain.size() + kTagBytes bytes.
void encrypt(const EncryptionKey& key, const Nonce& nonce, std::string_view associated, std::string_view plain,
             uint8_t* sealed);
/// Writes sealed.size() - kTagBytes bytes, which must be discarded if the result is false.
bool decrypt(const EncryptionKey& key, const Nonce& nonce, std::string_view associated, std::string_view sealed,
             uint8_t* plain);

VerifyKey public_half(const SigningKey& key);
Signature sign(const SigningKey& key, std::string_view message);
bool verify(const VerifyKey& key, std::string_view message, const Signature& signature);

/// PKCS #8 and SubjectPublicKeyInfo PEM, as `openssl genpkey` and `openssl pkey -pubout` write them.
SigningKey parse_signing_key(std::string_view pem);
VerifyKey parse_verify_key(std::string_view pem);
std::string to_pem(const SigningKey& key);
std::string to_pem(const VerifyKey& key);

}  // namespace omf::crypto
