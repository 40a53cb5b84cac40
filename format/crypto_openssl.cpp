#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include <memory>

#include "format/crypto.h"
#include "format/error.h"

namespace omf::crypto {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void check(bool succeeded) { require(succeeded, "OpenSSL failed unexpectedly"); }

template <class T>
Owned<T> own(T* object, void (*release)(T*)) {
  check(object != nullptr);
  return {object, release};
}

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }
int length_of(std::string_view text) { return static_cast<int>(text.size()); }

Owned<EVP_PKEY> import_key(const SigningKey& key) {
  return own(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, key.bytes.data(), key.bytes.size()),
             EVP_PKEY_free);
}

Owned<EVP_PKEY> import_key(const VerifyKey& key) {
  return own(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, key.bytes.data(), key.bytes.size()), EVP_PKEY_free);
}

template <class Key>
Key export_key(const EVP_PKEY* source, int (*get_raw)(const EVP_PKEY*, uint8_t*, size_t*)) {
  require(EVP_PKEY_id(source) == EVP_PKEY_ED25519, "the key is not Ed25519; make one with `omforge keygen`");
  Key key;
  size_t size = key.bytes.size();
  check(get_raw(source, key.bytes.data(), &size) == 1);
  return key;
}

Owned<EVP_PKEY> read_pem(std::string_view pem, EVP_PKEY* (*read)(BIO*, EVP_PKEY**, pem_password_cb*, void*)) {
  if (pem.empty()) return {nullptr, EVP_PKEY_free};
  const auto source = own(BIO_new_mem_buf(pem.data(), length_of(pem)), BIO_free_all);
  const auto never_prompt = [](char*, int, int, void*) { return -1; };
  return {read(source.get(), nullptr, never_prompt, nullptr), EVP_PKEY_free};
}

template <class Write>
std::string write_pem(Write write) {
  const auto sink = own(BIO_new(BIO_s_secmem()), BIO_free_all);
  check(write(sink.get()) == 1);
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(sink.get(), &text));
  return {text, size};
}

/// Runs AES-256-GCM over `input`, up to the point where the tag is made or checked.
Owned<EVP_CIPHER_CTX> run_gcm(bool encrypting, const EncryptionKey& key, const Nonce& nonce,
                              std::string_view associated, std::string_view input, uint8_t* output) {
  auto context = own(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int size = 0;
  check(EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, key.bytes.data(), nonce.data(), encrypting) == 1);
  check(EVP_CipherUpdate(context.get(), nullptr, &size, bytes_of(associated), length_of(associated)) == 1);
  check(EVP_CipherUpdate(context.get(), output, &size, bytes_of(input), length_of(input)) == 1);
  return context;
}

}  // namespace

bool available() { return true; }

void wipe(void* data, size_t size) { OPENSSL_cleanse(data, size); }

void fill_random(uint8_t* data, size_t size) { check(RAND_bytes(data, static_cast<int>(size)) == 1); }

Digest sha256(std::string_view data) {
  Digest digest;
  check(EVP_Digest(data.data(), data.size(), digest.data(), nullptr, EVP_sha256(), nullptr) == 1);
  return digest;
}

EncryptionKey derive_key(std::string_view secret, std::string_view salt, std::string_view purpose) {
  const auto context = own(EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr), EVP_PKEY_CTX_free);
  EncryptionKey key;
  size_t size = key.bytes.size();
  check(EVP_PKEY_derive_init(context.get()) == 1 && EVP_PKEY_CTX_set_hkdf_md(context.get(), EVP_sha256()) == 1 &&
        EVP_PKEY_CTX_set1_hkdf_salt(context.get(), bytes_of(salt), length_of(salt)) == 1 &&
        EVP_PKEY_CTX_set1_hkdf_key(context.get(), bytes_of(secret), length_of(secret)) == 1 &&
        EVP_PKEY_CTX_add1_hkdf_info(context.get(), bytes_of(purpose), length_of(purpose)) == 1 &&
        EVP_PKEY_derive(context.get(), key.bytes.data(), &size) == 1);
  return key;
}

void encrypt(const EncryptionKey& key, const Nonce& nonce, std::string_view associated, std::string_view plain,
             uint8_t* sealed) {
  const auto context = run_gcm(true, key, nonce, associated, plain, sealed);
  uint8_t* tag = sealed + plain.size();
  int size = 0;
  check(EVP_CipherFinal_ex(context.get(), tag, &size) == 1 &&
        EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes, tag) == 1);
}

bool decrypt(const EncryptionKey& key, const Nonce& nonce, std::string_view associated, std::string_view sealed,
             uint8_t* plain) {
  if (sealed.size() < kTagBytes) return false;
  const size_t length = sealed.size() - kTagBytes;
  std::string tag(sealed.substr(length));
  const auto context = run_gcm(false, key, nonce, associated, sealed.substr(0, length), plain);
  int size = 0;
  return EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1 &&
         EVP_CipherFinal_ex(context.get(), plain + length, &size) == 1;
}

VerifyKey public_half(const SigningKey& key) {
  return export_key<VerifyKey>(import_key(key).get(), EVP_PKEY_get_raw_public_key);
}

Signature sign(const SigningKey& key, std::string_view message) {
  const auto context = own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const auto signer = import_key(key);
  Signature signature;
  size_t size = signature.size();
  check(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, signer.get()) == 1 &&
        EVP_DigestSign(context.get(), signature.data(), &size, bytes_of(message), message.size()) == 1);
  return signature;
}

bool verify(const VerifyKey& key, std::string_view message, const Signature& signature) {
  const auto context = own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const auto signer = import_key(key);
  return EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, signer.get()) == 1 &&
         EVP_DigestVerify(context.get(), signature.data(), signature.size(), bytes_of(message), message.size()) == 1;
}

SigningKey parse_signing_key(std::string_view pem) {
  require(pem.find("ENCRYPTED PRIVATE KEY") == std::string_view::npos,
          "the key has a passphrase; remove it with `openssl pkey -in KEY`");
  const auto key = read_pem(pem, PEM_read_bio_PrivateKey);
  require(key != nullptr, "not a private key in PEM form; signing needs sign.pem from `omforge keygen`");
  return export_key<SigningKey>(key.get(), EVP_PKEY_get_raw_private_key);
}

VerifyKey parse_verify_key(std::string_view pem) {
  const auto key = read_pem(pem, PEM_read_bio_PUBKEY);
  require(key != nullptr, "not a public key in PEM form; verifying needs verify.pem from `omforge keygen`");
  return export_key<VerifyKey>(key.get(), EVP_PKEY_get_raw_public_key);
}

std::string to_pem(const SigningKey& key) {
  return write_pem([&](BIO* sink) {
    return PEM_write_bio_PrivateKey(sink, import_key(key).get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string to_pem(const VerifyKey& key) {
  return write_pem([&](BIO* sink) { return PEM_write_bio_PUBKEY(sink, import_key(key).get()); });
}

}  // namespace omf::crypto
