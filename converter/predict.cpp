#include "converter/predict.h"

#include <fmt/format.h>

#include <filesystem>
#include <numeric>

#include "calibration/runner.h"
#include "calibration/samples/npz.h"
#include "converter/evaluate.h"
#include "format/file.h"
#include "support/text.h"

namespace omf {
namespace {

std::string summarize(const Tensor& output, const std::vector<std::string>& class_names) {
  const std::vector<float> values = output.to_floats();
  if (holds_class_scores(output.type())) {
    std::vector<std::string> best;
    const bool named = std::ssize(class_names) == output.shape()[1];
    for (const int64_t index : top_classes(output, 0, 5))
      best.push_back(fmt::format("{} {:.4g}", named ? class_names[index] : cat("#", index), values[index]));
    return join(best);
  }
  if (values.size() <= 1) return cat(to_string(output.type()), values.empty() ? "" : fmt::format(" {:.6g}", values[0]));
  const auto [low, high] = std::ranges::minmax(values);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  return fmt::format("{} from {:.4g} to {:.4g}, mean {:.4g}", to_string(output.type()), low, high, mean);
}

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

void predict(const PredictOptions& options, const Host& host, const std::function<void(const std::string&)>& print) {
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
      std::string text = samples.name(sample) + "\n";
      for (size_t output = 0; output < outputs.size(); ++output)
        text += cat("  ", program.outputs[output].name, ": ",
                    summarize(decode_from_port(outputs[output], program.outputs[output]), model.class_names), "\n");
      return [&print, text] { print(printable(text)); };
    });
  }
}

}  // namespace omf
