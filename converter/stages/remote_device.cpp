#include "converter/stages/remote_device.h"

#include <filesystem>
#include <mutex>

#include "format/ports.h"
#include "format/precisions.h"
#include "runtime-lite/network/inference_client.h"
#include "runtime-lite/network/inference_server.h"
#include "support/text.h"

namespace omf {
namespace {

/// Beyond the server's own limits on waiting for a worker and on a run, so that its message is the one that is shown.
network::Clock::time_point patient_deadline() { return network::Clock::now() + std::chrono::minutes(2); }

network::ServerAddress address_of(const DeviceOptions& options) {
  return {.url = options.url,
          .certificate = options.certificate_file.empty() ? "" : read_text_file(options.certificate_file),
          .token = network::read_token(options.token_file)};
}

/// An output to ask for, and what it has to be.
struct ExpectedOutput {
  Port port;
  TensorType largest;
};

std::vector<ExpectedOutput> expected_outputs(const LoadedContainer& container, size_t shape) {
  std::vector<ExpectedOutput> expected;
  const Signature raw = container.has_head() ? container.raw_outputs(shape) : Signature{};
  for (size_t index = 0; index < raw.names.size(); ++index)
    expected.push_back({.port = {.name = network::kRawPrefix + raw.names[index]}, .largest = raw.types[index]});
  const Program& program = container.program(shape);
  for (const Port& port : program.outputs) expected.push_back({.port = port, .largest = program.type(port.tensor)});
  return expected;
}

Tensor checked_output(const Tensor& given, const ExpectedOutput& expected, bool has_ranges) {
  TensorType planned = expected.largest;
  if (has_ranges && std::ranges::equal(given.shape(), planned.shape, std::less_equal())) planned.shape = given.shape();
  check_output(expected.port, planned, given.type());
  return decode_from_port(given, expected.port);
}

}  // namespace

class RemoteDevice::Link {
 public:
  Link(const DeviceOptions& options, const std::string& container, std::string precision)
      : url_(options.url),
        precision_(std::move(precision)),
        client_(address_of(options), peek_container(read_file(container)).digest) {
    if (!options.uploads) return;
    with_context(url_, [&] {
      client_.upload(std::filesystem::path(container).stem(), read_file(container).view(), patient_deadline());
    });
  }

  const std::string& url() const { return url_; }

  network::DeviceStatus status() {
    const std::lock_guard lock(mutex_);
    return with_context(url_, [&] {
      try {
        return client_.status(patient_deadline());
      } catch (const network::HttpError& refusal) {
        if (refusal.status() != network::kNotFound) throw;
        fail("it does not serve this very container; serve it there, or give --upload");
      }
    });
  }

  std::vector<network::NamedTensor> infer(network::InferRequest request, int64_t output_bytes) {
    const std::lock_guard lock(mutex_);
    request.precision = precision_;
    const double begin = now_ms();
    network::InferResponse response = client_.infer(std::move(request), output_bytes, patient_deadline());
    round_trips_.push_back(now_ms() - begin);
    runs_.push_back(response.compute_ms);
    if (!first_run_ms_) first_run_ms_ = response.compute_ms;
    return std::move(response.outputs);
  }

  void forget_times() {
    const std::lock_guard lock(mutex_);
    runs_.clear();
    round_trips_.clear();
  }

  void add_times(DeviceReport& report) {
    const std::lock_guard lock(mutex_);
    if (runs_.empty()) return;
    report.first_run_ms = first_run_ms_.value_or(0);
    report.latency = Timing::of(runs_);
    report.round_trip = Timing::of(round_trips_);
  }

 private:
  const std::string url_, precision_;
  std::mutex mutex_;
  network::InferenceClient client_;
  std::vector<double> runs_, round_trips_;
  std::optional<double> first_run_ms_;
};

bool DeviceOptions::is_wanted() const {
  if (url.empty() && (uploads || !certificate_file.empty() || !token_file.empty()))
    fail_as(ErrorKind::kUsage, "--device-cert, --token-file and --upload need --device");
  return !url.empty();
}

RemoteDevice::RemoteDevice(const DeviceOptions& options, const std::string& container, const Model& whole,
                           const std::string& precision, const std::string& backend)
    : first_program_(find_precision(precision_names(whole), precision) * whole.programs.size()),
      asks_for_backend_(!backend.empty()) {
  link_ = std::make_shared<Link>(options, container, precision);
  const std::string served = link_->status().backend;
  require(backend.empty() || backend == served, options.url, " runs its models on ", printable_name(served),
          ", not on ", backend, "; start it with that --backend");
}

Predictor RemoteDevice::predictor(const LoadedContainer& container, size_t shape, int threads) const {
  const auto states = std::make_shared<std::vector<Tensor>>(threads);
  return [link = link_, &program = container.program(shape), expected = expected_outputs(container, shape), states](
             const Sample& sample, int thread) {
    network::InferRequest request;
    for (const Tensor& input : encode_inputs(program, sample.inputs))
      request.inputs.push_back({.name = program.inputs[request.inputs.size()].name, .tensor = input});
    int64_t output_bytes = StateBuffers::memory_bytes(program);
    for (const ExpectedOutput& output : expected) {
      request.outputs.push_back({.name = output.port.name});
      output_bytes += output.largest.bytes();
    }
    Tensor& state = (*states)[thread];
    const bool has_state = !program.states.empty();
    if (has_state) request.outputs.push_back({.name = network::kStateTensor});
    if (has_state && sample.continues) request.inputs.push_back({.name = network::kStateTensor, .tensor = state});

    return with_context(link->url(), [&] {
      const std::vector<network::NamedTensor> given = link->infer(request, output_bytes);
      if (has_state) state = given[expected.size()].tensor;
      std::vector<Tensor> outputs;
      for (size_t index = 0; index < expected.size(); ++index)
        outputs.push_back(checked_output(given[index].tensor, expected[index], !program.ranges.empty()));
      return outputs;
    });
  };
}

void RemoteDevice::end_warm_up() const { link_->forget_times(); }

BackendUse RemoteDevice::backend_use(const Program& program, size_t shape, Warnings& warnings) const {
  const network::DeviceStatus status = link_->status();
  const size_t index = first_program_ + shape;
  require(index < status.programs.size() && status.programs[index].size() == program.operations.size(), link_->url(),
          " describes other operations than the container has");
  // A server takes NNRt by default, as an app does. That is no fault of a container which asks for no NPU.
  const bool is_all_for_cpu =
      status.backend == "nnrt" && std::ranges::count(program.partitions, Device::kNpu, &Partition::device) == 0;
  return BackendUse::of(program, status.programs[index], is_all_for_cpu && !asks_for_backend_ ? "cpu" : status.backend,
                        warnings);
}

DeviceReport RemoteDevice::report() const {
  const network::DeviceStatus status = link_->status();
  DeviceReport report{.url = link_->url(),
                      .cpu = status.cpu,
                      .simd = status.simd,
                      .threads = status.threads,
                      .load_ms = status.load_ms,
                      .peak_memory_bytes = status.peak_memory_bytes};
  link_->add_times(report);
  return report;
}

}  // namespace omf
