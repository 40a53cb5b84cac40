#include "binding.h"

namespace omf::js {
namespace {

using Task = std::packaged_task<Finish()>;

void run_with_session(Loaded& loaded, Task& task) {
  const std::shared_ptr<omf_pipeline> pipeline = loaded.pipeline.lock();
  if (pipeline == nullptr) return task();
  const auto between_runs = [](omf_session* /*session*/, void* waiting) { (*static_cast<Task*>(waiting))(); };
  check(omf_pipeline_borrow(pipeline.get(), between_runs, &task));
}

}  // namespace

napi_value attach(const Maker& make, napi_value object, std::any native) {
  // HarmonyOS needs the finalizer, and would take a returned reference as a strong one.
  const napi_finalize release = [](napi_env, void* data, void*) { delete static_cast<std::any*>(data); };
  auto* held = new std::any(std::move(native));
  if (napi_wrap(make.env, object, held, release, nullptr, nullptr) == napi_ok) return object;
  delete held;
  throw Failure{OMF_ERROR_MEMORY, "cannot create an object"};
}

// The threads of the pool start in any order, so each does the oldest work that waits until its own is done.
Work in_turn(const Handle& loaded, Work work) {
  const std::lock_guard<std::mutex> queueing(loaded->queue);
  return [loaded, result = loaded->waiting.emplace_back(std::move(work)).get_future().share()] {
    const std::lock_guard<std::mutex> running(loaded->running);
    while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      std::unique_lock<std::mutex> taking(loaded->queue);
      Task oldest = std::move(loaded->waiting.front());
      loaded->waiting.pop_front();
      taking.unlock();
      run_with_session(*loaded, oldest);
    }
    return result.get();
  };
}

napi_value promise_in_turn(const Call& call, const std::function<std::function<omf_status(omf_session*)>()>& prepare) {
  return promise(call.env, [&] {
    return in_turn(call.loaded(), [session = call.loaded()->session, act = prepare()]() -> Finish {
      check(act(session));
      return make_nothing;
    });
  });
}

napi_value make_dims(const Maker& make, const int64_t* dims, size_t rank) {
  std::vector<napi_value> numbers(rank);
  for (size_t axis = 0; axis < rank; ++axis) numbers[axis] = make.number(static_cast<double>(dims[axis]));
  return make.array(numbers);
}

}  // namespace omf::js
