#pragma once

// What the files of the C API share.

#include <omforge/runtime.h>

#include <chrono>
#include <memory>

#include "format/container.h"
#include "runtime-lite/executable.h"
#include "runtime-lite/updates/slot_store.h"

namespace omf::api {

/// One input shape of a model, described in C's terms.
struct LoadedShape {
  std::unique_ptr<Executable> executable;
  std::vector<omf_tensor_info> inputs, outputs;
  std::vector<omf_operation_info> operations;
  std::optional<omf_sound_info> sound;
  std::vector<omf_dimension_info> dimensions;
};

struct LoadedModel {
  Model model;  ///< Without its programs.
  std::vector<std::string> precision_names;
  std::vector<std::vector<LoadedShape>> precisions;  ///< Each has every shape, with the same ports.
  std::string digest;
  std::chrono::nanoseconds load_time{};
  // Both are set only if it was loaded on trial. The store holds the keys, which a roll-back needs.
  std::optional<SlotStore> store;
  std::shared_ptr<TrialMarker> on_trial;
  uint64_t weight_bytes = 0, memory_limit = 0;

  const std::vector<LoadedShape>& shapes() const { return precisions.front(); }
  /// Throws if the weights and `more` bytes are above the limit.
  void check_memory(uint64_t more) const;
};

OpenKeys keys_of(const omf_model_options& options);
std::shared_ptr<LoadedModel> load(const Bytes& file, const omf_model_options& options);

/// Ends a run early. It is no Error, so nothing between the observer and the C API catches it.
struct Interruption {
  omf_status status;
};

/// Keeps the message of the exception that is being handled, and gives its status.
omf_status current_failure() noexcept;

template <class Action>
omf_status guarded(Action&& action) noexcept {
  try {
    action();
    return OMF_OK;
  } catch (...) {
    return current_failure();
  }
}

template <class... Parts>
void check_argument(bool valid, const Parts&... parts) {
  if (!valid) fail_as(ErrorKind::kUsage, parts...);
}

template <class T>
T* required(T* pointer, const char* name) {
  check_argument(pointer != nullptr, name, " is null");
  return pointer;
}

/// A caller's struct, with defaults for whatever it is too old to have.
template <class Struct>
Struct read_struct(const Struct* given) {
  Struct known{};
  if (given == nullptr) return known;
  check_argument(given->struct_size >= sizeof(size_t), "struct_size is not set; start from OMF_INIT");
  const auto* bytes = reinterpret_cast<const uint8_t*>(given);
  const size_t shared = std::min(given->struct_size, sizeof(known));
  if (std::any_of(bytes + shared, bytes + given->struct_size, [](uint8_t byte) { return byte != 0; })) {
    unsupported("an option is newer than this library; update it");
  }
  std::memcpy(&known, given, shared);
  return known;
}

/// Fills as much of a caller's struct as it is new enough to have.
template <class Struct>
void write_struct(Struct known, Struct* given) {
  check_argument(required(given, "the result")->struct_size >= sizeof(size_t),
                 "struct_size is not set; start from OMF_INIT");
  known.struct_size = given->struct_size;
  std::memcpy(given, &known, std::min(given->struct_size, sizeof(known)));
}

}  // namespace omf::api

struct omf_model {
  std::shared_ptr<const omf::api::LoadedModel> loaded;
};
