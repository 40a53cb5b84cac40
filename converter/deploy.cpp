#include "converter/deploy.h"

#include <set>

#include "format/bodies.h"
#include "format/file.h"
#include "format/precisions.h"
#include "runtime-lite/built_kernels.h"
#include "support/text.h"

namespace omf {
namespace {

/// The keys that protect a new file at least as well as one that it is made from.
SealKeys keys_no_weaker(SealKeys keys, const OpenKeys& old_keys, const std::string& path, const ContainerInfo& old) {
  if (old.is_signed && !keys.sign) fail_as(ErrorKind::kUsage, path, " would lose its signature; give --sign-key");
  if (old.is_encrypted && !keys.encrypt) keys.encrypt = old_keys.decrypt;
  return keys;
}

ContainerInfo write_checked(const std::string& path, const Model& model, const SealKeys& keys, bool compress) {
  StagedFile staged(path, write_container(model, keys, compress));
  ContainerInfo info;
  read_container(staged.read_back(), matching_keys(keys), &info);
  staged.commit();
  return info;
}

/// All that an app takes from the first precision, whichever runs.
std::string shared_settings(const Model& model) {
  Model settings;
  settings.preprocessing = model.preprocessing;
  settings.class_names = model.class_names;
  settings.postprocess = model.postprocess;
  settings.sound = model.sound;
  return std::string(serialize(settings).graph.view());
}

void add_operators(const Program& program, std::set<std::string>& names) {
  std::vector<const Program*> with_bodies;
  list_with_bodies(program, with_bodies);
  for (const Program* part : with_bodies) {
    for (const Operation& operation : part->operations) {
      names.insert(std::visit([](const auto& op) { return op.kName; }, operation.op));
      if (needs_float_products(*part, operation)) names.emplace(kFloatProducts);
    }
  }
}

}  // namespace

Verification verify(const std::string& path, const OpenKeys& keys) {
  const Bytes file = read_file(path);
  const ContainerInfo info = with_context(path, [&] { return verify_container(file, keys.verify); });
  const bool is_readable = !info.is_encrypted || keys.decrypt;
  if (is_readable) open_container(path, keys);
  return {.file = info, .signature_checked = keys.verify.has_value(), .model_checked = is_readable};
}

ContainerInfo seal(const SealOptions& options) {
  if (!options.new_keys.sign && !options.new_keys.encrypt && !options.model_version && !options.rollout) {
    fail_as(ErrorKind::kUsage, "there is nothing to do; give --sign-key, --encrypt-key, --model-version or --rollout");
  }
  ContainerInfo info;
  Model model = open_container(options.container, options.old_keys, &info);
  const SealKeys keys = keys_no_weaker(options.new_keys, options.old_keys, options.container, info);
  model.version = options.model_version.value_or(model.version);
  if (options.rollout) {
    model.rollout = std::lround(*options.rollout * kRolloutSteps);
    if (model.rollout == 0 && *options.rollout > 0) fail_as(ErrorKind::kUsage, "--rollout is 0, or at least 0.0001");
  }
  return write_checked(options.destination(), model, keys, info.is_compressed);
}

std::vector<std::string> bundle(const BundleOptions& options) {
  const std::vector<std::string>& paths = options.containers;
  if (paths.size() < 2 || (!options.names.empty() && options.names.size() != paths.size()))
    fail_as(ErrorKind::kUsage, "give two containers or more and, with --names, one name for each");
  SealKeys keys = options.new_keys;
  bool compresses = false;
  std::vector<Model> models;
  std::set<std::string> names;
  for (const std::string& path : paths) {
    ContainerInfo info;
    Model model = open_container(path, options.old_keys, &info);
    keys = keys_no_weaker(keys, options.old_keys, path, info);
    compresses |= info.is_compressed;
    require(model.alternatives.empty(), path,
            " holds several precisions already; give the containers that it was made of");
    model.precision = options.names.empty() ? model.quantization : options.names[models.size()];
    if (!names.insert(model.precision).second)
      fail_as(ErrorKind::kUsage, "two precisions would be called '", model.precision, "'; give --names");
    require(models.empty() || shared_settings(model) == shared_settings(models.front()), path,
            " has other preprocessing, class names or post-processing than ", paths.front());
    models.push_back(std::move(model));
  }
  Model whole = std::move(models.front());
  whole.alternatives.assign(std::make_move_iterator(models.begin() + 1), std::make_move_iterator(models.end()));
  whole.validate();
  write_checked(options.output, whole, keys, compresses);
  return precision_names(whole);
}

std::string needed_operators(const std::vector<std::string>& containers, const OpenKeys& keys) {
  std::set<std::string> names;
  for (const std::string& path : containers) {
    for (const Model& model : split_precisions(open_container(path, keys))) {
      for (const Program& program : model.programs) add_operators(program, names);
    }
  }
  return join({names.begin(), names.end()}, ";");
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
                        const InstallOptions& options) {
  const auto test = [&](const Bytes& file) {
    for (Model& model : split_precisions(read_container(file, keys))) {
      for (const auto& executable : load_programs(std::move(model.programs))) self_test(*executable);
    }
  };
  const Bytes file = read_file(container);
  with_context(container, [&] { SlotStore(folder, keys).install(file, options, test); });
}

}  // namespace omf
