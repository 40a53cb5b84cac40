#include "calibration/metrics/predictor.h"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "calibration/runner.h"
#include "calibration/samples/npz.h"
#include "format/file.h"

namespace omf {
namespace {

class LazyGraphRunner {
 public:
  LazyGraphRunner(Graph graph, int threads, std::vector<Partition> partitions)
      : graph_(std::move(graph)), threads_(threads), partitions_(std::move(partitions)), open_states_(threads) {}

  std::vector<Tensor> run(const Sample& sample, int thread) {
    std::vector<Tensor> inputs = sample.inputs;
    // A sample's recorded state is the float model's. Going on from this graph's own lets its drift show.
    std::vector<Tensor>& own_state = open_states_[thread];
    if (sample.continues) std::ranges::copy_backward(own_state, inputs.end());
    // Samples that were loaded for a container may be FP16 where the graph takes FP32.
    for (size_t index = 0; index < inputs.size(); ++index)
      inputs[index] = encode_for_port(inputs[index], {}, graph_.type(graph_.inputs[index].tensor).dtype);
    std::vector<Tensor> outputs = sample.continues ? runner().run_next(inputs, thread) : runner().run(inputs, thread);
    own_state = sample.set.state_ports().state_in(outputs);
    return outputs;
  }

 private:
  GraphRunner& runner() {
    const std::lock_guard lock(mutex_);
    if (!runner_) runner_.emplace(graph_, threads_, partitions_);
    return *runner_;
  }

  Graph graph_;
  int threads_;
  std::vector<Partition> partitions_;
  std::vector<std::vector<Tensor>> open_states_;  ///< Per thread, after its last run.
  std::mutex mutex_;
  std::optional<GraphRunner> runner_;
};

Tensor saved_output(StoredArray array, const Port& port, TensorType type, const std::optional<SequenceStep>& step) {
  const Shape stacked = array.shape;
  const int64_t position = step ? static_cast<int64_t>(step->position) : 0;
  if (step) {
    require(!stacked.empty() && position < stacked[0], "it has shape ", to_string(stacked), ", and so no step ",
            position);
    array.shape.erase(array.shape.begin());
  }
  const bool has_varying_rows = port.row_count != kAbsent;
  if (has_varying_rows && array.shape.size() == type.shape.size())
    type.shape[port.counted_axis] = array.shape[port.counted_axis];
  const bool lacks_batch_axis =
      !type.shape.empty() && type.shape[0] == 1 && array.shape == Shape(type.shape.begin() + 1, type.shape.end());
  require(array.shape == type.shape || lacks_batch_axis, "it has shape ", to_string(array.shape), ", but output '",
          port.name, "' is ", to_string(type));
  // Rounding the truth as the port rounds would hide what the port loses.
  if (type.dtype == DType::kFloat16) type.dtype = DType::kFloat32;
  type.validate();
  array.shape = stacked;
  return array.extract(position * type.elements(), type);
}

std::vector<Tensor> read_saved_outputs(const std::string& stem, const Program& program,
                                       const std::optional<SequenceStep>& step) {
  const bool single = program.outputs.size() == 1;
  const bool is_npy = single && std::filesystem::exists(stem + ".npy");
  const std::string path = stem + (is_npy ? ".npy" : ".npz");
  require(std::filesystem::exists(path), path, " is missing; --expected needs one file per sample, named like it");
  return with_context(path, [&] {
    const Bytes file = read_file(path);
    const auto arrays = is_npy ? std::map<std::string, StoredArray>{{"", parse_npy(file)}} : parse_npz(file);
    std::vector<Tensor> outputs;
    for (const Port& port : program.outputs) {
      const auto array = single && arrays.size() == 1 ? arrays.begin() : arrays.find(port.name);
      require(array != arrays.end(), "it has no array named '", port.name, "'");
      TensorType type = value_type(port, program.type(port.tensor));
      // With ranges, the file tells the lengths. If they are not the container's, the metrics say so.
      const Shape& stored = array->second.shape;
      const size_t axes = std::min(stored.size() - (step && !stored.empty() ? 1 : 0), type.shape.size());
      if (!program.ranges.empty()) std::copy_n(stored.rbegin(), axes, type.shape.rbegin());
      outputs.push_back(saved_output(array->second, port, type, step));
    }
    return outputs;
  });
}

}  // namespace

void set_sample(Session& session, const Sample& sample) {
  if (!sample.continues) session.reset_state();
  session.set_next_inputs(encode_inputs(session.program(), sample.inputs));
}

Predictor graph_predictor(Graph graph, int threads, std::vector<Partition> partitions) {
  const auto runner = std::make_shared<LazyGraphRunner>(std::move(graph), threads, std::move(partitions));
  return [runner](const Sample& sample, int thread) { return runner->run(sample, thread); };
}

Predictor executable_predictor(const Executable& executable, int threads) {
  const auto sessions = std::make_shared<ThreadSessions>(executable, threads);
  return [sessions, &program = executable.program()](const Sample& sample, int thread) {
    Session& session = (*sessions)[thread];
    set_sample(session, sample);
    session.run();
    return decode_outputs(program, session.outputs());
  };
}

Predictor saved_predictor(const std::string& folder, const Program& program) {
  return [folder, &program](const Sample& sample, int /*thread*/) {
    const std::optional<SequenceStep> step = sample.set.step(sample.index);
    const std::string stem = step ? step->file_stem : sample.set.stem(sample.index);
    return read_saved_outputs(std::filesystem::path(folder) / stem, program, step);
  };
}

}  // namespace omf
