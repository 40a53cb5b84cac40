#pragma once

#include <optional>

#include "binding.h"

namespace omf::js {

/// A frame with its own copy of the pixels.
class OwnedFrame {
 public:
  explicit OwnedFrame(const Value& given);
  /// Valid while this lives, and does not move.
  omf_frame view() const;

 private:
  omf_frame frame_{};
  std::string pixels_, u_, v_;
};

/// What one run has given, copied out of the session.
struct RunResult {
  struct Output {
    ElementType type;
    std::string bytes;
    std::vector<int64_t> dims;
  };

  static RunResult of(const Loaded& loaded, bool with_values = true);
  /// Adds the ways back to the frame that the input was set from.
  void locate(const omf_session* session, const omf_frame& frame);
  napi_value to_js(const Maker& make) const;

  std::vector<Output> outputs;
  std::optional<omf_mapping> mapping;
  std::optional<omf_transform> to_upright, to_sensor;
  std::optional<std::string> ran_here_because;  ///< Set, if only to nothing, when a server was asked.
};

/// Does a run in place of omf_session_run, and says why it was done here, or nothing.
using Runner = std::function<std::string(uint64_t deadline_us)>;

/// One call's use of the session, with the options of that call.
class Turn {
 public:
  Turn(const Handle& loaded, const Value& options, Runner runner = {});

  /// Only during the call. Afterwards in_turn() keeps the model alive.
  Handle loaded() const { return loaded_->shared_from_this(); }
  omf_session* session() const { return loaded_->session; }
  void begin() const;
  /// For inputs that are tensors. A frame or sound chooses its own.
  void set_lengths() const;
  RunResult run(bool with_values = true) const;
  void check_not_cancelled() const;

 private:
  Loaded* loaded_;
  Runner runner_;
  uint64_t deadline_us_ = 0;
  bool resets_state_ = false;
  std::vector<std::pair<const char*, int64_t>> lengths_;  ///< The model keeps the names.
  uint64_t cancellations_;
};

/// They take the first argument of a call of run, runFrame or runSound, and its options.
Work run_tensors(const Call& call, const Turn& turn);
Work run_frame(const Call& call, const Turn& turn);
Work run_sound(const Call& call, const Turn& turn);

omf_transform transform_of(const Value& given);

}  // namespace omf::js
