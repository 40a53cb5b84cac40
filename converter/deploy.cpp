#include "converter/deploy.h"

#include "format/file.h"
#include "runtime-lite/slot_store.h"
#include "support/text.h"

namespace omf {

Verification verify(const std::string& path, const OpenKeys& keys) {
  const Bytes file = read_file(path);
  const ContainerInfo info = with_context(path, [&] { return verify_container(file, keys.verify); });
  const bool is_readable = !info.is_encrypted || keys.decrypt;
  if (is_readable) open_container(path, keys);
  return {.file = info, .signature_checked = keys.verify.has_value(), .model_checked = is_readable};
}

ContainerInfo seal(const SealOptions& options) {
  if (!options.new_keys.sign && !options.new_keys.encrypt && !options.model_version) {
    fail_as(ErrorKind::kUsage, "there is nothing to do; give --sign-key, --encrypt-key or --model-version");
  }
  ContainerInfo info;
  Model model = open_container(options.container, options.old_keys, &info);
  SealKeys keys = options.new_keys;
  if (info.is_signed && !keys.sign)
    fail_as(ErrorKind::kUsage, options.container, " would lose its signature; give --sign-key");
  if (info.is_encrypted && !keys.encrypt) keys.encrypt = options.old_keys.decrypt;
  model.version = options.model_version.value_or(model.version);

  StagedFile staged(options.destination(), write_container(model, keys, info.is_compressed));
  read_container(staged.read_back(), matching_keys(keys), &info);
  staged.commit();
  return info;
}

void write_derived_key(const std::string& seed_path, const std::string& app_id, const std::string& output) {
  std::string text = read_text_file(seed_path);
  std::optional<std::string> seed = from_hex(text);
  crypto::wipe(text.data(), text.size());
  require(seed.has_value(), seed_path, " must hold the seed in hexadecimal");
  const crypto::EncryptionKey key = derive_model_key(*seed, app_id);
  crypto::wipe(seed->data(), seed->size());
  text = to_hex(crypto::view(key.bytes)) + "\n";
  constexpr unsigned kOwnerOnly = 0600;
  create_file(output, text, kOwnerOnly);
  crypto::wipe(text.data(), text.size());
}

void install_into_slots(const std::string& folder, const std::string& container, const OpenKeys& keys,
                        bool allow_downgrade) {
  const auto test = [&](const Bytes& file) {
    for (const auto& executable : load_programs(read_container(file, keys).programs)) self_test(*executable);
  };
  const Bytes file = read_file(container);
  with_context(container, [&] { SlotStore(folder, keys).install(file, allow_downgrade, test); });
}

}  // namespace omf
