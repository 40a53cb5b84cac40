#include "runtime-lite/api/handles.h"

using namespace omf;
using namespace omf::api;

OpenKeys omf::api::keys_of(const omf_model_options& options) {
  check_argument(options.require_signature == 0 || options.verify_key != nullptr,
                 "require_signature needs a verify_key");
  OpenKeys keys;
  if (options.verify_key != nullptr) keys.verify = parse_trusted_keys(options.verify_key);
  if (options.decrypt_key != nullptr)
    std::memcpy(keys.decrypt.emplace().bytes.data(), options.decrypt_key, OMF_KEY_BYTES);
  return keys;
}

omf_status omf_parse_key(const char* text, uint8_t key[OMF_KEY_BYTES]) {
  return guarded([&] {
    std::memcpy(required(key, "key"), parse_encryption_key(required(text, "text")).bytes.data(), OMF_KEY_BYTES);
  });
}

omf_status omf_derive_key(const void* seed, size_t seed_bytes, const char* app_id, uint8_t key[OMF_KEY_BYTES]) {
  return guarded([&] {
    const std::string_view secret(static_cast<const char*>(required(seed, "seed")), seed_bytes);
    std::memcpy(required(key, "key"), derive_model_key(secret, required(app_id, "app_id")).bytes.data(), OMF_KEY_BYTES);
  });
}

void omf_wipe(void* secret, size_t bytes) {
  if (secret != nullptr) crypto::wipe(secret, bytes);
}
