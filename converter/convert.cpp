#include "converter/convert.h"

#include <filesystem>

#include "calibration/runner.h"
#include "calibration/samples/labels.h"
#include "calibration/statistics/input_drift.h"
#include "converter/evaluate.h"
#include "converter/frontend/onnx/import.h"
#include "format/file.h"
#include "optimizer/legalize.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"
#include "quantizer/plan_file.h"
#include "quantizer/weights.h"
#include "runtime-lite/preprocess.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSyntheticSamples = 4;
constexpr size_t kTracedSamples = 4;
constexpr int64_t kRememberedOutputBytes = 16 << 20;

/// The model at one input shape.
struct Variant {
  Graph graph;  ///< Optimized, in FP32.
  Signature inputs;
  SampleSet calibration, evaluation;
  SampleSet measured;  ///< Those that the report is about. Empty if only other shapes have samples.
  Statistics statistics;
  std::vector<std::vector<Tensor>> known_outputs;  ///< For the first of the measured samples.
};

std::optional<RangeRule> parse_method(const std::string& method) {
  check_choice("--calib-method", method, {"auto", "minmax", "kl", "percentile", "mse"});
  for (const RangeRule rule : {RangeRule::kMinMax, RangeRule::kKl, RangeRule::kPercentile, RangeRule::kMse}) {
    if (method == name_of(rule)) return rule;
  }
  return std::nullopt;
}

class Conversion {
 public:
  Conversion(const ConvertOptions& options, const Host& host)
      : options_(options),
        host_(host),
        soc_(load_soc(options.soc)),
        rule_(parse_method(options.calib_method)),
        quant_(options.quant) {
    report_.model = fs::path(options.model).filename().string();
    report_.container = options.container_path();
  }

  Report run(const ProductWatch& watch) {
    check_options();
    import();
    open_samples();
    settle_quantization();
    for (Variant& variant : variants_) place(variant);
    if (quant_ == "int8") plan();

    StagedFile staged(report_.container, seal(plan_));
    measure(staged.read_back());
    report_.apply_gates(options_.gates);
    const std::string parameters = options_.save_quant_params.empty() ? "" : plan_to_json(plan_, primary().graph);
    if (watch) watch(staged.read_back().view(), parameters);
    if (!parameters.empty()) write_file(options_.save_quant_params, parameters);
    write_reports(report_, options_.reports);
    if (report_.passed()) staged.commit();
    return std::move(report_);
  }

 private:
  void warn(const std::string& text) {
    if (std::ranges::count(report_.warnings, text) > 0) return;
    report_.warnings.push_back(text);
    host_.notice(text);
  }

  /// The shape that is calibrated. The others take its decisions by name, and so share its weights.
  Variant& primary() { return variants_[primary_index()]; }
  size_t primary_index() const {
    return std::ranges::max_element(variants_, {}, [](const Variant& variant) { return variant.calibration.size(); }) -
           variants_.begin();
  }

  void check_options() const {
    check_choice("--quant", quant_, {"none", "fp16", "int8", "weight-int8"});
    if (quant_ != "int8" && !(options_.quant_params.empty() && options_.save_quant_params.empty())) {
      fail_as(ErrorKind::kUsage, "--quant-params and --save-quant-params need --quant=int8");
    }
    options_.ports.check(!options_.calib.empty());
    check_destinations(options_);
  }

  void import() {
    for (const std::string& shapes :
         options_.input_shapes.empty() ? std::vector<std::string>{""} : options_.input_shapes) {
      ImportedModel imported = import_onnx(options_.model, {parse_input_shapes(shapes), options_.outputs});
      if (variants_.empty()) std::ranges::for_each(imported.notices, host_.notice);
      report_.model_bytes = imported.bytes;
      options_.ports.change_layouts(imported.graph, options_.image);
      optimize(imported.graph);
      legalize(imported.graph, soc_);
      const Signature inputs = Signature::of(imported.graph, imported.graph.inputs);
      const auto same = [&](const Variant& other) { return other.inputs.types == inputs.types; };
      require(std::ranges::none_of(variants_, same),
              "--input-shape gives the same shapes twice; join the inputs of one shape with ';'");
      variants_.push_back({std::move(imported.graph), inputs});
    }
    for (const auto& [flag, patterns] :
         {std::pair{"--cpu-nodes", &options_.cpu_nodes}, std::pair{"--keep-float", &options_.keep_float}}) {
      for (const std::string& pattern : *patterns) {
        const auto matches = [&](const Node& node) { return matches_node(pattern, node); };
        if (std::ranges::none_of(variants_.front().graph.nodes, matches))
          warn(cat(flag, " '", pattern, "' matches no node; `omforge inspect` lists them"));
      }
    }
  }

  void open_samples() {
    std::vector<Signature> signatures;
    for (const Variant& variant : variants_) signatures.push_back(variant.inputs);
    Preprocessing steps = options_.ports.moved(options_.image).resolve(signatures.front());
    bool has_pictures = false;
    for (const auto& [path, member] :
         {std::pair{&options_.calib, &Variant::calibration}, std::pair{&options_.eval, &Variant::evaluation}}) {
      if (path->empty()) continue;
      std::vector<SampleSet> sets = SampleSet::open(*path, signatures, steps);
      has_pictures |= sets.front().has_pictures();
      for (size_t index = 0; index < sets.size(); ++index) variants_[index].*member = std::move(sets[index]);
    }
    if (has_pictures || options_.image.any()) adopt_preprocessing(steps);

    report_.sample_source = !options_.eval.empty()    ? "evaluation"
                            : !options_.calib.empty() ? "calibration"
                                                      : "synthetic";
    if (!options_.class_names.empty()) class_names_ = read_class_names(options_.class_names);
    require(options_.labels.empty() || report_.sample_source != "synthetic", "--labels needs samples; give --eval");
    for (Variant& variant : variants_) {
      variant.measured = !options_.eval.empty()    ? variant.evaluation
                         : !options_.calib.empty() ? variant.calibration
                                                   : SampleSet::synthetic(variant.inputs, kSyntheticSamples);
      if (variant.measured.empty())
        warn(cat("no sample fits the shape ", to_string(variant.inputs.types.front().shape),
                 ", so it was not measured"));
      labels_.push_back(options_.labels.empty() ? std::vector<int64_t>()
                                                : read_labels(options_.labels, variant.measured, class_names_));
    }
  }

  void adopt_preprocessing(const Preprocessing& steps) {
    for (const Variant& variant : variants_) {
      require(variant.inputs.types.size() == 1,
              "image preprocessing needs a model with one input; give .npz samples instead");
      check_image_input(steps, variant.inputs.types.front());
    }
    preprocessing_ = steps;
    const ImageOptions& image = options_.image;
    if (!variants_.front().inputs.types.front().is_real()) return;
    if (image.mean.empty() && image.deviation.empty())
      warn("without --mean and --std, pixels reach the model as 0 to 255");
    if (!image.deviation.empty() && image.deviation.front() < 1)
      warn("--mean and --std are on the 0 to 255 scale: torchvision's 0.229 is 58.395");
  }

  /// Falls back where what was asked for would need invented ranges, or would undo the model's own.
  void settle_quantization() {
    if (is_quantized(variants_.front().graph)) {
      if (quant_ != "none") host_.notice("the model is already quantized; its own scales are kept");
      quant_ = "as in the model";
    } else if (quant_ == "int8" && options_.calib.empty() && options_.quant_params.empty()) {
      warn("no calibration data, so only the weights are INT8; give --calib with about 100 real samples for full INT8");
      quant_ = "weight-int8";
    }
    require(quant_ == "int8" || (options_.save_quant_params.empty() && options_.quant_params.empty()),
            "quantization parameters need a float model, and --calib to make them");
  }

  void place(Variant& variant) {
    place_by_rules(variant.graph, soc_, options_.cpu_nodes);
    const bool needs_ranges = (quant_ == "int8" && options_.quant_params.empty()) || options_.ports.are_quantized();
    const bool calibrates = needs_ranges && &variant == &primary();
    if (!calibrates && !soc_.half_precision) return;
    const bool calibrated = !variant.calibration.empty();
    const SampleSet samples = calibrated                  ? variant.calibration
                              : !variant.measured.empty() ? variant.measured
                                                          : SampleSet::synthetic(variant.inputs, kSyntheticSamples);
    // The report would otherwise run the FP32 model on these same samples again.
    int64_t output_bytes = 1;
    for (const Port& port : variant.graph.outputs) output_bytes += variant.graph.type(port.tensor).bytes();
    if (!calibrated || options_.eval.empty())
      variant.known_outputs.resize(std::min<size_t>(samples.size(), kRememberedOutputBytes / output_bytes));
    variant.statistics =
        collect_statistics(variant.graph, samples, host_.workers, [&](size_t sample, std::vector<Tensor> outputs) {
          if (sample < variant.known_outputs.size()) variant.known_outputs[sample] = std::move(outputs);
        });
    const std::vector<std::string> names = tensor_names(variant.graph);
    place_by_range(variant.graph, soc_, [&](ValueId id) {
      return variant.statistics.contains(names[id]) ? variant.statistics.at(names[id]).range().magnitude() : 0;
    });
  }

  void plan() {
    Variant& variant = primary();
    report_.calibration_samples = variant.calibration.size();
    if (!variant.calibration.empty()) {
      for (const std::string& warning : sample_warnings(variant.inputs, variant.calibration, variant.evaluation))
        warn(warning);
    }
    if (!options_.quant_params.empty()) return read_plan(variant);
    report_.calibration_method = options_.calib_method;
    const QuantizeOptions goals{
        {soc_, options_.keep_float}, rule_,
        options_.gates.min_cosine,   variant.measured.empty() ? variant.calibration : variant.measured,
        options_.gates.max_size,     [&](const QuantPlan& plan) { return std::ssize(seal(plan)); }};
    auto [plan, steps, skipped, used_gate_samples] =
        plan_quantization(variant.graph, variant.statistics, variant.calibration, goals, host_.workers);
    plan_ = std::move(plan);
    report_.recipe = std::move(steps);
    if (skipped.empty()) return;
    warn(cat(skipped.size(), " calibration sample(s), such as ", skipped.name(0),
             ", drive a layer far beyond its usual range; clipping them measured better than covering them"));
  }

  void read_plan(const Variant& variant) {
    report_.calibration_method = "parameter file";
    plan_ = read_plan_file(options_.quant_params, variant.graph);
    if (variant.calibration.empty() && (plan_.compensated_rounding || plan_.bias_correction)) {
      warn("without --calib the weight rounding and bias correction of --quant-params cannot be fitted again");
    }
    with_context(options_.quant_params, [&] {
      refit(variant.graph, plan_, {soc_, options_.keep_float}, variant.calibration, host_.workers);
    });
  }

  Graph quantized(Graph graph, const QuantPlan& plan) const {
    const int bits = quant_ == "fp16" ? kHalfBits : kInt8Bits;
    if (quant_ == "int8") graph = apply_plan(std::move(graph), plan);
    if (quant_ == "fp16" || quant_ == "weight-int8") compress_layers(graph, bits, options_.keep_float);
    if (quant_ == "fp16" || quant_.ends_with("int8")) compress_tables(graph, bits, options_.keep_float);
    return graph;
  }

  std::string seal(const QuantPlan& plan) {
    Model model{
        {}, preprocessing_, class_names_, soc_.name, quant_, "omforge " OMFORGE_VERSION, options_.model_version};
    const Variant& calibrated = variants_[primary_index()];
    for (const Variant& variant : variants_) {
      Graph graph = quantized(equalize(variant.graph, plan.gains), plan);
      options_.ports.change_types(graph, soc_, [&](const Port& port, bool is_input) {
        return port_range(port.name, is_input, calibrated.graph, calibrated.statistics, plan);
      });
      std::vector<Partition> partitions = partition(graph, soc_);
      if (model.programs.empty()) report_.estimate = estimate(graph, partitions, soc_);
      model.programs.push_back(lower(graph, std::move(partitions)).program);
    }
    return write_container(model, options_.keys, options_.compress);
  }

  /// Opens the file as a device would, with the signature required.
  void measure(const Bytes& file) {
    const OpenKeys keys = matching_keys(options_.keys);
    Model model = read_container(file, keys, &report_.file);
    report_.describe(model);
    const auto executables = load_programs(std::move(model.programs));
    for (size_t index = 0; index < variants_.size(); ++index) {
      Variant& variant = variants_[index];
      const Reference reference =
          graph_reference(variant.graph, host_.workers.threads, std::move(variant.known_outputs));
      evaluate(*executables[index], variant.measured, reference, labels_[index], host_.workers, report_);
    }
    explain_layers();
  }

  void explain_layers() {
    const Variant& variant = variants_.front();
    std::map<std::string, LayerError> errors;
    if (quant_.ends_with("int8") && !options_.reports.empty() && !variant.measured.empty()) {
      const Graph equalized = equalize(variant.graph, plan_.gains);
      const SampleSet samples = variant.measured.spread(kTracedSamples);
      errors = measure_layer_errors(equalized, quantized(equalized, plan_), plan_, samples, host_.workers);
      report_.traced_samples = samples.size();
    }
    for (OperationReport& operation : report_.operations) {
      if (operation.weights.empty()) continue;
      if (errors.contains(operation.name)) operation.error = std::move(errors[operation.name]);
      if (!plan_.layers.contains(operation.name) || operation.precision == "int8") continue;
      const LayerPlan& layer = plan_.layers[operation.name];
      operation.float_reason = layer.int8 ? "its weights or sums do not fit integers" : layer.reason;
    }
  }

  const ConvertOptions& options_;
  const Host& host_;
  Soc soc_;
  std::optional<RangeRule> rule_;
  std::string quant_;

  std::vector<Variant> variants_;
  std::optional<Preprocessing> preprocessing_;
  std::vector<std::string> class_names_;
  std::vector<std::vector<int64_t>> labels_;  ///< Per variant.
  QuantPlan plan_;
  Report report_;
};

}  // namespace

Report convert(const ConvertOptions& options, const Host& host, const ProductWatch& watch) {
  return Conversion(options, host).run(watch);
}

}  // namespace omf
