// Only the module that links libomforge_offload has this file.

#include <omforge/offload.h>

#include "runs.h"

namespace omf::js {
namespace {

struct Remote {
  std::weak_ptr<Loaded> loaded;
  std::shared_ptr<omf_offload> offload;
};

template <Work (*kRun)(const Call&, const Turn&)>
napi_value run_there(const Call& call) {
  return promise(call.env, [&] {
    const Remote& remote = call.native<Remote>();
    const Handle loaded = remote.loaded.lock();
    if (loaded == nullptr) throw Failure{OMF_ERROR_ARGUMENT, "the model is closed"};
    const auto runner = [offload = remote.offload](uint64_t deadline_us) -> std::string {
      omf_offload_result result{sizeof(result)};
      check(omf_offload_run(offload.get(), deadline_us, &result));
      return result.reason;
    };
    return kRun(call, Turn(loaded, call.argument(1, "options"), runner));
  });
}

napi_value offload_to(const Call& call) {
  const Value given = call.argument(0, "options");
  given.with_keys({"url", "certificate", "token", "remoteTimeoutMs", "attempts", "restMs"});
  const auto text_of = [&](const char* key) { return given[key].given() ? given[key].text() : ""; };
  const std::string url = given["url"].text();
  const std::string certificate = text_of("certificate");
  const std::string token = text_of("token");
  const omf_offload_options options{sizeof(options),
                                    url.c_str(),
                                    certificate.c_str(),
                                    token.c_str(),
                                    1000 * given["remoteTimeoutMs"].size(),
                                    given["attempts"].int32(),
                                    1000 * given["restMs"].size()};
  omf_offload* offload = nullptr;
  check(omf_offload_create(call.loaded()->session, &options, &offload));
  const Remote remote{call.loaded(), {offload, omf_offload_release}};
  napi_value object = call.object({{"run", function<run_there<run_tensors>>(call)},
                                   {"runFrame", function<run_there<run_frame>>(call)},
                                   {"runSound", function<run_there<run_sound>>(call)},
                                   {"model", call.self}});  // Keeps it from being collected.
  return attach(call, object, remote);
}

}  // namespace

void add_offload(const Maker& make, napi_value model) {
  make.extend(model, {{"offloadTo", function<offload_to>(make)}});
}

}  // namespace omf::js
