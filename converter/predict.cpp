#include "converter/predict.h"

#include <filesystem>

#include "calibration/runner.h"
#include "calibration/samples/npz.h"
#include "converter/stages/measure.h"
#include "format/file.h"
#include "support/text.h"

namespace omf {
namespace {

void save(const std::filesystem::path& path, const Program& program, const std::vector<Tensor>& outputs) {
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (const Port& port : program.outputs) arrays.emplace_back(port.name, outputs[arrays.size()]);
  std::filesystem::create_directories(path.parent_path());
  write_file(path.string(), to_npz(arrays));
}

void check_inputs_survive(const PredictOptions& options) {
  namespace fs = std::filesystem;
  std::error_code missing;
  const fs::path folder =
      fs::is_directory(options.data) ? fs::path(options.data) : fs::absolute(options.data).parent_path();
  const bool risky = fs::is_directory(options.data) || lowercase(options.data).ends_with(".npz");
  require(!risky || !fs::equivalent(folder, options.output_dir, missing),
          "--output-dir is the folder of the samples; choose another, so that none is overwritten");
}

}  // namespace

void predict(const PredictOptions& options, const Host& host, const std::function<void(const Prediction&)>& receive) {
  Model model = open_container(options.container, options.keys);
  check_inputs_survive(options);
  const std::vector<SampleSet> sets =
      SampleSet::open(options.data, input_signatures(model), model.preprocessing, SampleSet::Pictures::kToNearest);
  const auto executables = load_programs(std::move(model.programs));
  for (size_t index = 0; index < sets.size(); ++index) {
    const SampleSet& samples = sets[index];
    const Program& program = executables[index]->program();
    ThreadSessions sessions(*executables[index], host.workers.threads);
    host.workers.in_order("", samples.size(), [&](size_t sample, int thread) {
      const std::vector<Tensor> inputs = samples.load(sample);
      const std::vector<Tensor> outputs =
          with_context(samples.name(sample), [&] { return sessions[thread].infer(encode_inputs(program, inputs)); });
      if (!options.output_dir.empty())
        save(std::filesystem::path(options.output_dir) / (samples.stem(sample) + ".npz"), program, outputs);
      Prediction prediction{.sample = samples.name(sample), .class_names = model.class_names};
      for (size_t output = 0; output < outputs.size(); ++output) {
        const Port& port = program.outputs[output];
        prediction.outputs.emplace_back(port.name, decode_from_port(outputs[output], port));
      }
      return [&receive, prediction] { receive(prediction); };
    });
  }
}

}  // namespace omf
