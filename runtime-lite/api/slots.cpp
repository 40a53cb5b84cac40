#include "format/file.h"
#include "runtime-lite/api/handles.h"

using namespace omf;
using namespace omf::api;

omf_status omf_slot_install(const char* folder, const char* path, const omf_model_options* options,
                            const omf_install_options* install) {
  return guarded([&] {
    const omf_model_options chosen = read_struct(options);
    const omf_install_options how = read_struct(install);
    const auto test = [&](const Bytes& file) {
      const omf_model model{load(file, chosen)};
      if (how.self_test != nullptr)
        return require(how.self_test(&model, how.context) != 0, "it failed the app's self-test");
      for (const std::vector<LoadedShape>& shapes : model.loaded->precisions) {
        for (const LoadedShape& shape : shapes) {
          model.loaded->check_memory(Session::memory_bytes(*shape.executable, 1));
          self_test(*shape.executable);
        }
      }
    };
    const InstallOptions terms{how.allow_downgrade != 0, how.trial_failures,
                               how.device_id != nullptr ? how.device_id : ""};
    SlotStore(required(folder, "folder"), keys_of(chosen)).install(read_file(required(path, "path")), terms, test);
  });
}

omf_status omf_slot_load(const char* folder, const omf_model_options* options, omf_model** model, int* fell_back) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    const omf_model_options chosen = read_struct(options);
    const SlotStore store(required(folder, "folder"), keys_of(chosen));
    std::shared_ptr<LoadedModel> loaded;
    const SlotStore::Opened opened = store.open([&](const Bytes& file) { loaded = load(file, chosen); });
    if (opened.marker != nullptr) {
      loaded->store = store;
      loaded->on_trial = opened.marker;
    }
    *model = new omf_model{loaded};
    if (fell_back != nullptr) *fell_back = opened.fell_back ? 1 : 0;
  });
}

omf_status omf_slot_rollback(const char* folder, const omf_model_options* options) {
  return guarded([&] { SlotStore(required(folder, "folder"), keys_of(read_struct(options))).roll_back(); });
}

omf_status omf_model_trial(const omf_model* model, omf_trial* trial) {
  static_assert(OMF_TRIAL_FAILED == static_cast<int>(TrialState::kRolledBack));
  return guarded([&] {
    const LoadedModel& loaded = *required(model, "model")->loaded;
    const TrialState state = loaded.store ? loaded.store->trial_of(loaded.model.version) : TrialState::kNone;
    *required(trial, "trial") = static_cast<omf_trial>(state);
  });
}

omf_status omf_model_confirm(const omf_model* model) {
  return guarded([&] {
    const LoadedModel& loaded = *required(model, "model")->loaded;
    if (loaded.store) loaded.store->confirm(loaded.model.version);
  });
}
