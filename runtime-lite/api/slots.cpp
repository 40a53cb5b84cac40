#include "format/file.h"
#include "runtime-lite/api/handles.h"
#include "runtime-lite/slot_store.h"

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
      for (const LoadedShape& shape : model.loaded->shapes) {
        model.loaded->check_memory(Session::memory_bytes(*shape.executable, 1));
        self_test(*shape.executable);
      }
    };
    SlotStore(required(folder, "folder"), keys_of(chosen))
        .install(read_file(required(path, "path")), how.allow_downgrade != 0, test);
  });
}

omf_status omf_slot_load(const char* folder, const omf_model_options* options, omf_model** model, int* fell_back) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    const omf_model_options chosen = read_struct(options);
    std::shared_ptr<const LoadedModel> loaded;
    const bool active = SlotStore(required(folder, "folder"), keys_of(chosen)).open([&](const Bytes& file) {
      loaded = load(file, chosen);
    });
    *model = new omf_model{loaded};
    if (fell_back != nullptr) *fell_back = active ? 0 : 1;
  });
}

omf_status omf_slot_rollback(const char* folder, const omf_model_options* options) {
  return guarded([&] { SlotStore(required(folder, "folder"), keys_of(read_struct(options))).roll_back(); });
}
