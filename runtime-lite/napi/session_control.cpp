// A model's methods for its state, its power and precision, and what it has measured.

#include "binding.h"

namespace omf::js {
namespace {

napi_value reset_state(const Call& call) {
  return promise_in_turn(call, [] { return omf_session_reset_state; });
}

napi_value save_state(const Call& call) {
  return promise(call.env, [&] {
    return in_turn(call.loaded(), [session = call.loaded()->session]() -> Finish {
      std::string state(omf_session_state_bytes(session), '\0');
      check(omf_session_save_state(session, state.data(), state.size()));
      return [saved = std::move(state)](const Maker& make) { return make.typed_array(napi_uint8_array, 1, saved); };
    });
  });
}

napi_value restore_state(const Call& call) {
  return promise_in_turn(call, [&] {
    return [saved = std::string(call.argument(0, "state").bytes())](omf_session* session) {
      return omf_session_restore_state(session, saved.data(), saved.size());
    };
  });
}

napi_value warm_up(const Call& call) {
  return promise_in_turn(call, [] { return omf_session_warm_up; });
}

napi_value set_power_mode(const Call& call) {
  return promise_in_turn(call, [&] {
    const int mode =
        call.argument(0, "mode").choice({"as-created", "fastest", "balanced", "saving", "longest-battery"});
    return
        [mode](omf_session* session) { return omf_session_set_power_mode(session, static_cast<omf_power_mode>(mode)); };
  });
}

napi_value set_precision(const Call& call) {
  return promise_in_turn(call, [&] {
    return [loaded = call.loaded().get(), name = call.argument(0, "name").text()](omf_session* session) {
      const std::lock_guard<std::mutex> lock(loaded->switching);
      return omf_session_set_precision(session, name.c_str());
    };
  });
}

napi_value cancel(const Call& call) {
  if (const Handle& loaded = call.handle()) {
    ++loaded->cancellations;
    omf_session_cancel(loaded->session);
  }
  return nullptr;
}

napi_value fallbacks(const Call& call) {
  const Handle loaded = call.loaded();
  const std::lock_guard<std::mutex> lock(loaded->switching);
  std::vector<napi_value> found;
  for (size_t index = 0; const omf_operation_info* info = omf_session_operation(loaded->session, index); ++index) {
    if (const char* reason = omf_session_fallback_reason(loaded->session, index))
      found.push_back(call.object({{"operation", call.text(info->name)}, {"reason", call.text(reason)}}));
  }
  return call.array(found);
}

napi_value backend_share(const Call& call) {
  const Handle loaded = call.loaded();
  const std::string backend = call.argument(0, "backend").text();
  const std::lock_guard<std::mutex> lock(loaded->switching);
  return call.number(omf_session_backend_share(loaded->session, backend.c_str()));
}

napi_value profile(const Call& call) {
  struct Timed {
    omf_operation_info info;
    const char* backend;
    uint64_t nanoseconds;
  };
  return promise(call.env, [&] {
    return in_turn(call.loaded(), [session = call.loaded()->session]() -> Finish {
      std::vector<Timed> operations;
      for (size_t index = 0; const omf_operation_info* info = omf_session_operation(session, index); ++index) {
        operations.push_back({*info, omf_session_backend(session, index), 0});
        check(omf_session_operation_time(session, index, &operations.back().nanoseconds));
      }
      return [operations](const Maker& make) {
        std::vector<napi_value> rows;
        rows.reserve(operations.size());
        for (const Timed& timed : operations) {
          rows.push_back(make.object({{"name", make.text(timed.info.name)},
                                      {"type", make.text(timed.info.type)},
                                      {"backend", make.text(timed.backend)},
                                      {"ms", make.number(static_cast<double>(timed.nanoseconds) / 1e6)}}));
        }
        return make.array(rows);
      };
    });
  });
}

napi_value session_stats(const Call& call) {
  return promise(call.env, [&] {
    return in_turn(call.loaded(), [session = call.loaded()->session]() -> Finish {
      omf_session_stats stats{sizeof(stats)};
      check(omf_session_get_stats(session, &stats));
      return [stats](const Maker& make) {
        const auto in_ms = [&](uint64_t microseconds) { return make.number(static_cast<double>(microseconds) / 1e3); };
        return make.object({{"modelVersion", make.number(stats.model_version)},
                            {"loadMs", in_ms(stats.load_us)},
                            {"runs", make.number(stats.runs)},
                            {"failedRuns", make.number(stats.failed_runs)},
                            {"firstRunMs", in_ms(stats.first_run_us)},
                            {"p50Ms", in_ms(stats.p50_us)},
                            {"p95Ms", in_ms(stats.p95_us)},
                            {"modelBytes", make.number(stats.model_bytes)},
                            {"peakProcessBytes", make.number(stats.peak_process_bytes)},
                            {"fallbackOperations", make.number(stats.fallback_operations)}});
      };
    });
  });
}

}  // namespace

void add_session_control(const Maker& make, napi_value model) {
  make.extend(model, {{"resetState", function<reset_state>(make)},
                      {"saveState", function<save_state>(make)},
                      {"restoreState", function<restore_state>(make)},
                      {"warmUp", function<warm_up>(make)},
                      {"setPowerMode", function<set_power_mode>(make)},
                      {"setPrecision", function<set_precision>(make)},
                      {"cancel", function<cancel>(make)},
                      {"fallbacks", function<fallbacks>(make)},
                      {"backendShare", function<backend_share>(make)},
                      {"profile", function<profile>(make)},
                      {"stats", function<session_stats>(make)}});
}

}  // namespace omf::js
