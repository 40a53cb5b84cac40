#include <omforge/offload.h>

#include <thread>

#include "runtime-lite/api/session.h"
#include "runtime-lite/network/inference_client.h"

using namespace omf;
using namespace omf::api;

namespace {

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

std::chrono::microseconds microseconds_or(uint64_t given, std::chrono::microseconds otherwise) {
  constexpr uint64_t kLongest = uint64_t{1} << 50;  // More would overflow the clock.
  return given == 0 ? otherwise : std::chrono::microseconds(std::min(given, kLongest));
}

/// A wrong token, certificate or model stays wrong.
bool may_pass(const Error& error) {
  const auto* refusal = dynamic_cast<const network::HttpError*>(&error);
  return refusal != nullptr ? refusal->status() >= network::kServerFault : error.kind() != ErrorKind::kVerification;
}

}  // namespace

struct omf_offload {
 public:
  omf_offload(omf_session& session, const omf_offload_options& options)
      : session_(session),
        client_({required(options.url, "url"), text_or_empty(options.certificate), text_or_empty(options.token)},
                session.model().digest),
        budget_(microseconds_or(options.remote_deadline_us, std::chrono::seconds(1))),
        rest_(microseconds_or(options.rest_us, {})),
        most_attempts_(options.attempts > 0 ? options.attempts : 3) {}

  void run(uint64_t deadline_us, omf_offload_result* result) {
    session_.exclusively([&] {
      omf_offload_result outcome{};
      if (Clock::now() >= resting_until_) outcome = try_remotely();
      outcome.reason = reason_.c_str();
      if (result != nullptr) write_struct(outcome, result);
      if (outcome.ran_remotely == 0) session_.run(deadline_us);
    });
  }

 private:
  using Clock = network::Clock;

  omf_offload_result try_remotely() {
    const Clock::time_point deadline = Clock::now() + budget_;
    const network::InferRequest request = request_for_inputs();
    std::chrono::milliseconds pause(5);
    for (int attempts = 1;; ++attempts, pause *= 2) {
      try {
        attempt(request, deadline);
        reason_.clear();
        return {0, 1, attempts};
      } catch (const Error& error) {
        reason_ = error.what();
        if (attempts == most_attempts_ || !may_pass(error) || Clock::now() + pause >= deadline) {
          resting_until_ = Clock::now() + rest_;
          return {0, 0, attempts};
        }
      }
      std::this_thread::sleep_for(pause);
    }
  }

  const Program& program() const { return session_.shape().executable->program(); }

  /// The state travels both ways. So a request can be repeated, and a stream can go on here at any point.
  network::InferRequest request_for_inputs() {
    network::InferRequest request;
    request.precision = session_.precision();
    for (const Tensor& input : session_.inputs())
      request.inputs.push_back({program().inputs[request.inputs.size()].name, input});
    for (const Port& output : program().outputs) request.outputs.push_back({output.name});
    if (!program().states.empty()) {
      request.inputs.push_back({network::kStateTensor, network::saved_state(session_.model_state())});
      request.outputs.push_back({network::kStateTensor});
    }
    return request;
  }

  void attempt(const network::InferRequest& request, Clock::time_point deadline) {
    const int64_t state_bytes = session_.model_state().saved_bytes();
    int64_t output_bytes = state_bytes;
    for (const omf_tensor_info& output : session_.shape().outputs) output_bytes += static_cast<int64_t>(output.bytes);
    std::vector<Tensor> outputs;
    for (const network::NamedTensor& output : client_.infer(request, output_bytes, deadline).outputs)
      outputs.push_back(output.tensor);

    Tensor state;
    if (!program().states.empty()) {
      state = outputs.back();
      outputs.pop_back();
      require(state.type() == TensorType{DType::kUint8, {state_bytes}}, "the state in its answer has the wrong size");
    }
    session_.finish_with(std::move(outputs), state.data<uint8_t>());
  }

  omf_session& session_;
  network::InferenceClient client_;
  const std::chrono::microseconds budget_, rest_;
  const int most_attempts_;
  Clock::time_point resting_until_;
  std::string reason_;
};

omf_status omf_offload_create(omf_session* session, const omf_offload_options* options, omf_offload** offload) {
  return guarded([&] {
    *required(offload, "offload") = nullptr;
    *offload = new omf_offload(*required(session, "session"), read_struct(required(options, "options")));
  });
}

omf_status omf_offload_run(omf_offload* offload, uint64_t deadline_us, omf_offload_result* result) {
  return guarded([&] { required(offload, "offload")->run(deadline_us, result); });
}

void omf_offload_release(omf_offload* offload) { delete offload; }
