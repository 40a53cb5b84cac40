// A pipeline whose results go to a JavaScript function.

#include <utility>

#include "runs.h"

namespace omf::js {
namespace {

struct Delivery {
  double time = 0;
  RunResult result;
  std::optional<Failure> failure;
};

/// Holds the newest result that JavaScript has not been given yet, so that a busy UI thread makes none pile up.
struct Mailbox {
  std::mutex mutex;
  std::optional<Delivery> newest;
  uint64_t replaced = 0;
  napi_threadsafe_function notify = nullptr;  ///< Null once it is released, or the environment is shutting down.
};

/// Shared by the JavaScript object and a stop that is under way.
struct Stream {
  Handle loaded;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  omf_pipeline* pipeline = nullptr;

  /// Until then, the function keeps the event loop alive.
  void stop_notifying() const {
    const std::lock_guard<std::mutex> lock(mailbox->mutex);
    if (mailbox->notify != nullptr) napi_release_threadsafe_function(mailbox->notify, napi_tsfn_release);
    mailbox->notify = nullptr;
  }

  ~Stream() {
    omf_pipeline_release(pipeline);
    stop_notifying();
  }
};
using StreamHandle = std::shared_ptr<Stream>;

struct TimedFrame {
  OwnedFrame frame;
  double time;
};

void post(const omf_pipeline_result* result, void* context) {
  const Stream& stream = *static_cast<Stream*>(context);
  Delivery delivery{static_cast<TimedFrame*>(result->token)->time};
  try {
    if (result->status != OMF_OK) throw Failure{result->status, result->message};
    delivery.result = RunResult::of(*stream.loaded);
    delivery.result.locate(result->session, *result->frame);
  } catch (...) {
    delivery.failure = current_failure();
  }
  Mailbox& mailbox = *stream.mailbox;
  const std::lock_guard<std::mutex> lock(mailbox.mutex);
  if (std::exchange(mailbox.newest, std::move(delivery))) {
    ++mailbox.replaced;
  } else if (mailbox.notify != nullptr) {
    napi_call_threadsafe_function(mailbox.notify, nullptr, napi_tsfn_nonblocking);
  }
}

void deliver(napi_env env, napi_value callback, void* context, void* /*data*/) {
  if (env == nullptr) return;
  Mailbox& mailbox = **static_cast<std::shared_ptr<Mailbox>*>(context);
  std::unique_lock<std::mutex> lock(mailbox.mutex);
  const std::optional<Delivery> delivery = std::exchange(mailbox.newest, std::nullopt);
  lock.unlock();
  if (!delivery) return;
  try {
    const Maker make{env};
    napi_value result = make.extend(delivery->result.to_js(make), {{"time", make.number(delivery->time)}});
    if (delivery->failure) make.extend(result, {{"error", make.error(*delivery->failure)}});
    napi_call_function(env, make.nothing(), callback, 1, &result, nullptr);
  } catch (...) {
    return;  // The environment is shutting down.
  }
}

void notify_through(const Maker& make, napi_value callback, const std::shared_ptr<Mailbox>& mailbox) {
  const napi_finalize closed = [](napi_env, void* data, void*) {
    const std::unique_ptr<std::shared_ptr<Mailbox>> held(static_cast<std::shared_ptr<Mailbox>*>(data));
    const std::lock_guard<std::mutex> lock((*held)->mutex);
    (*held)->notify = nullptr;
  };
  napi_value name = make.text("omforge");
  auto* held = new std::shared_ptr<Mailbox>(mailbox);
  if (napi_create_threadsafe_function(make.env, callback, nullptr, name, 0, 1, held, closed, held, deliver,
                                      &mailbox->notify) == napi_ok)
    return;
  delete held;
  throw Failure{OMF_ERROR_MEMORY, "cannot create the pipeline"};
}

napi_value submit(const Call& call) {
  auto timed = std::make_unique<TimedFrame>(
      TimedFrame{OwnedFrame(call.argument(0, "frame")), call.argument(1, "time").number(0x1p64)});
  const omf_frame frame = timed->frame.view();
  check(omf_pipeline_submit(call.native<StreamHandle>()->pipeline, &frame, 0, timed.get()));
  timed.release();  // NOLINT(bugprone-unused-return-value): the pipeline gives it back.
  return nullptr;
}

napi_value pipeline_stats(const Call& call) {
  const Stream& stream = *call.native<StreamHandle>();
  std::unique_lock<std::mutex> lock(stream.mailbox->mutex);
  const uint64_t undelivered = stream.mailbox->replaced;
  lock.unlock();
  omf_pipeline_stats stats{sizeof(stats)};
  check(omf_pipeline_get_stats(stream.pipeline, &stats));
  const auto busy_ms = [&](omf_stage stage) { return call.number(static_cast<double>(stats.busy_us[stage]) / 1e3); };
  return call.object({{"submitted", call.number(stats.submitted)},
                      {"completed", call.number(stats.completed)},
                      {"failed", call.number(stats.failed)},
                      {"dropped", call.number(stats.dropped)},
                      {"undelivered", call.number(undelivered)},
                      {"preprocessBusyMs", busy_ms(OMF_STAGE_PREPROCESS)},
                      {"inferenceBusyMs", busy_ms(OMF_STAGE_INFERENCE)}});
}

napi_value stop(const Call& call) {
  return promise(call.env, [&]() -> Work {
    return [stream = call.native<StreamHandle>(), timeout_ms = call.argument(0, "timeoutMs").size()]() -> Finish {
      check(omf_pipeline_stop(stream->pipeline, 1000 * timeout_ms));
      stream->stop_notifying();
      const std::lock_guard<std::mutex> running(stream->loaded->running);
      if (stream->loaded->pipeline.lock().get() == stream->pipeline) stream->loaded->pipeline.reset();
      return make_nothing;
    };
  });
}

napi_value start_pipeline(const Call& call) {
  return promise(call.env, [&] {
    const Value callback = call.argument(0, "onResult");
    callback.expect(callback.is(napi_function), "a function");
    const Value given = call.argument(1, "options");
    given.with_keys({"preprocessCores", "timeoutMs"});
    const auto stream = std::make_shared<Stream>();
    stream->loaded = call.loaded();
    omf_pipeline_options options{sizeof(options), nullptr, post};
    options.release_frame = [](void* token, void* /*context*/) { delete static_cast<TimedFrame*>(token); };
    options.context = stream.get();
    options.preprocess_cores = given["preprocessCores"].size();
    options.deadline_us = 1000 * given["timeoutMs"].size();
    notify_through(call, callback.get(), stream->mailbox);

    return in_turn(stream->loaded, [stream, options]() -> Finish {
      Loaded& loaded = *stream->loaded;
      if (!loaded.pipeline.expired())
        throw Failure{OMF_ERROR_ARGUMENT, "the model has a pipeline already; stop that first"};
      check(omf_pipeline_create(loaded.session, &options, &stream->pipeline));
      loaded.pipeline = std::shared_ptr<omf_pipeline>(stream, stream->pipeline);
      return [stream](const Maker& make) {
        napi_value object = make.object({{"submit", function<submit>(make)},
                                         {"stats", function<pipeline_stats>(make)},
                                         {"stop", function<stop>(make)}});
        return attach(make, object, stream);
      };
    });
  });
}

}  // namespace

void add_pipeline(const Maker& make, napi_value model) {
  make.extend(model, {{"startPipeline", function<start_pipeline>(make)}});
}

}  // namespace omf::js
