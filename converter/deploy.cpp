#include "converter/deploy.h"

#include "converter/report/report.h"
#include "format/file.h"
#include "runtime-lite/slot_store.h"
#include "support/text.h"

namespace omf {

std::string seal(const SealOptions& options) {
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

  const std::string& output = options.output.empty() ? options.container : options.output;
  StagedFile staged(output, write_container(model, keys, info.is_compressed));
  read_container(staged.read_back(), matching_keys(keys), &info);
  staged.commit();
  return printable(cat(output, ": model version ", model.version, ", ",
                       info.is_signed ? "signed by key " + info.signer : "not signed",
                       info.is_encrypted ? ", encrypted\n" : ", not encrypted\n"));
}

void write_derived_key(const std::string& seed_path, const std::string& app_id, const std::string& output) {
  std::string text = read_text_file(seed_path);
  std::optional<std::string> seed = from_hex(text);
  crypto::wipe(text.data(), text.size());
  require(seed.has_value(), seed_path, " must hold the seed in hexadecimal");
  const crypto::EncryptionKey key = derive_model_key(*seed, app_id);
  crypto::wipe(seed->data(), seed->size());
  text = to_hex(crypto::view(key.bytes)) + "\n";
  create_file(output, text, 0600);
  crypto::wipe(text.data(), text.size());
}

SlotSummary describe_slots(const std::string& folder, const OpenKeys& keys) {
  const auto slots = SlotStore(folder, keys).status();
  std::string text;
  for (const auto& [name, active, version, fault] : slots) {
    text += cat(active ? "Active " : "Spare  ", std::string(1, name), ": ",
                fault.empty() ? cat("model version ", version) : fault, "\n");
  }
  if (!slots[0].fault.empty() && slots[1].fault.empty()) text += "Apps fall back to the spare slot.\n";
  return {printable(text), slots[0].fault.empty() || slots[1].fault.empty()};
}

std::string install_into_slots(const std::string& folder, const std::string& container, const OpenKeys& keys,
                               bool allow_downgrade) {
  const auto test = [&](const Bytes& file) {
    for (const auto& executable : load_programs(read_container(file, keys).programs)) self_test(*executable);
  };
  const Bytes file = read_file(container);
  with_context(container, [&] { SlotStore(folder, keys).install(file, allow_downgrade, test); });
  return describe_slots(folder, keys).text;
}

std::string roll_back_slots(const std::string& folder, const OpenKeys& keys) {
  SlotStore(folder, keys).roll_back();
  return describe_slots(folder, keys).text;
}

}  // namespace omf
