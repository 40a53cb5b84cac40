#include "cli/commands.h"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "cli/config.h"
#include "cli/key_flags.h"
#include "cli/vendor/translation.h"
#include "converter/benchmark.h"
#include "converter/compare.h"
#include "converter/convert.h"
#include "converter/deploy.h"
#include "converter/export/export.h"
#include "converter/inspect.h"
#include "converter/onnx/import.h"
#include "converter/predict.h"
#include "optimizer/soc.h"
#include "optimizer/text.h"
#include "runtime-lite/thread_pool.h"

namespace omf {
namespace {

namespace fs = std::filesystem;
constexpr int kMostThreads = 1024;

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options())
    flags.insert(flags.end(), option->get_lnames().begin(), option->get_lnames().end());
  return flags;
}

/// A flag with one value. An empty one is refused: it is usually a variable that a script forgot to set.
template <class Target>
CLI::Option* flag(CLI::App& command, const char* name, const char* value, Target& target, const std::string& help) {
  const auto not_empty = [](const std::string& text) { return text.empty() ? "the value is empty" : ""; };
  return command.add_option(name, target, help)->type_name(value)->allow_extra_args(false)->check(not_empty);
}

class CommandLine {
 public:
  explicit CommandLine(Terminal& terminal) : terminal_(terminal) {
    app_.set_version_flag("--version", "omforge " OMFORGE_VERSION);
    app_.allow_extras()->require_subcommand(0, 1)->get_formatter()->column_width(32);
    app_.footer("Example:\n  omforge convert model.onnx --soc=npu310 --quant=int8 --calib photos/");
    host_.workers = {available_cores(), [&](auto... state) { terminal.progress(state...); }};
    host_.notice = [&](const std::string& text) { terminal.notice(text); };
    add_convert();
    add_run();
    add_bench();
    add_inspect();
    add_compare();
    add_key_commands();
    add_seal();
    add_slot();
    add_export();
    command("socs", "List the SoC profiles, or print one as JSON", "socs npu310 > mine.json",
            [this] { terminal_.print(path_.empty() ? list_socs() : soc_to_json(path_)); })
        .add_option("name", path_, "A profile")
        ->type_name("");
    add_vendor_command("atc", "Convert, with the flags of Huawei's ATC",
                       "atc --model=model.onnx --framework=5 --output=model --soc_version=Ascend310",
                       vendor::translate_atc);
    add_vendor_command("converter_lite", "Convert, with the flags of MindSpore Lite's converter",
                       "converter_lite --fmk=ONNX --modelFile=model.onnx --outputFile=model",
                       vendor::translate_converter_lite);
    command("operators", "List the supported operators, as Markdown", "operators",
            [this] { terminal_.print(operator_page()); });
  }

  ExitStatus run(std::vector<std::string> arguments, const Streams& streams) {
    const auto asks_for_help = [](const std::string& word) { return word == "--help" || word == "-h"; };
    if (!arguments.empty() && translators_.contains(arguments.front()) &&
        std::ranges::none_of(arguments, asks_for_help))
      arguments = translate(arguments);
    const CLI::App* chosen = &app_;
    try {
      std::ranges::reverse(arguments);
      app_.parse(arguments);
      refuse_unknown_words();
      chosen = app_.get_subcommands().front();
      actions_.at(chosen)();
      return status_;
    } catch (const CLI::Success& request) {
      app_.exit(request, streams.out, streams.err);
      return ExitStatus::kDone;
    } catch (const CLI::ParseError& error) {
      refuse_unknown_words();  // A mistyped flag is the likelier cause.
      fail_as(ErrorKind::kUsage, error.what(), "; see --help");
    }
  }

 private:
  using Translator = vendor::Translation (*)(const std::vector<std::string>&);

  void refuse_unknown_words() const {
    const CLI::App* chosen = app_.get_subcommands().empty() ? nullptr : app_.get_subcommands().front();
    std::vector<std::string> commands;
    for (const auto& [command, action] : actions_) commands.push_back(command->get_name());
    std::ranges::sort(commands);
    for (const std::string& word : app_.remaining(true)) {
      if (word == "--") continue;
      if (chosen == nullptr) fail_as(ErrorKind::kUsage, "unknown command '", word, "'", suggestion(word, commands));
      if (!word.starts_with('-')) fail_as(ErrorKind::kUsage, "unexpected argument '", word, "'; see --help");
      const std::string name = word.substr(0, word.find('='));
      fail_as(ErrorKind::kUsage, "unknown flag '", name, "'",
              suggestion(name.substr(std::min(name.size(), name.find_first_not_of('-'))), flags_of(*chosen), "--"));
    }
    if (chosen == nullptr) fail_as(ErrorKind::kUsage, "name a command (", join(commands), "); see --help");
  }

  CLI::App& command(const char* name, const char* help, const char* example, std::function<void()> action) {
    CLI::App& added = *app_.add_subcommand(name, help)->footer(cat("Example:\n  omforge ", example));
    actions_[&added] = std::move(action);
    return added;
  }

  void add_vendor_command(const char* name, const char* help, const char* example, Translator translator) {
    command(name, help, example, [] {});
    translators_[name] = translator;
  }

  /// The native command for a vendor's.
  std::vector<std::string> translate(const std::vector<std::string>& words) {
    const vendor::Translation native = translators_.at(words.front())({words.begin() + 1, words.end()});
    for (const std::string& notice : native.notices) terminal_.notice(notice);
    if (native.arguments.front() == "convert")
      terminal_.notice("the result is an .omf container, not an .om or .ms; `omforge export` leads on to those");
    terminal_.print(printable(cat("omforge ", shell_command(native.arguments), "\n")));
    return native.arguments;
  }

  void add_threads(CLI::App& to) {
    flag(to, "--threads", "N", host_.workers.threads, "Default: all cores. Results do not depend on it")
        ->check(CLI::Range(1, kMostThreads).description(""));
  }

  void add_reader_keys(CLI::App& to) {
    flag(to, "--verify-key", "FILE", keys_.verify, "Require a signature by this key (or set OMFORGE_VERIFY_KEY)");
    flag(to, "--decrypt-key", "FILE", keys_.decrypt, "The encryption key (or set OMFORGE_DECRYPT_KEY)");
  }

  void add_writer_keys(CLI::App& to) {
    flag(to, "--sign-key", "FILE", keys_.sign, "Sign with this Ed25519 key (or set OMFORGE_SIGN_KEY)");
    flag(to, "--encrypt-key", "FILE", keys_.encrypt, "Encrypt with this key (or set OMFORGE_ENCRYPT_KEY)");
  }

  template <class Target>
  static void add_model_version(CLI::App& to, Target& version) {
    // A leading zero would be read as octal.
    const auto decimal = [](const std::string& text) {
      const bool valid = text.size() < 19 && text.find_first_not_of("0123456789") == std::string::npos &&
                         (text == "0" || text[0] != '0');
      return valid ? "" : "write a whole number, like 7";
    };
    flag(to, "--model-version", "N", version, "Your number for this model, which the signature covers")->check(decimal);
  }

  static void add_reporting(CLI::App& to, std::string& labels, std::vector<std::string>& reports, Gates& gates) {
    const auto size_gate = [&](const char* name, std::optional<int64_t>& limit, const char* help) {
      to.add_option_function<std::string>(
            name, [&limit](const std::string& text) { limit = parse_byte_size(text); }, help)
          ->type_name("SIZE");
    };
    flag(to, "--labels", "PATH", labels, "A list of files and classes, or the folder whose subfolders are classes");
    flag(to, "--report", "FILE", reports, "Write a .json, .html or .md report; may be repeated");
    const auto cosine = [](const std::string& text) {
      return std::fabs(std::strtod(text.c_str(), nullptr)) <= 1 ? "" : "a cosine is at most 1";
    };
    flag(to, "--min-cosine", "X", gates.min_cosine, "Exit 3 if any output's mean cosine is lower")->check(cosine);
    flag(to, "--min-npu-share", "X", gates.min_npu_share, "Exit 3 if less of the compute is on the NPU")
        ->check(CLI::Range(0.0, 1.0).description(""));
    size_gate("--max-size", gates.max_size, "Exit 3 if the file is larger, like 7MB");
    size_gate("--max-memory", gates.max_memory, "Exit 3 if weights plus arena are larger");
  }

  static void add_graph_flags(CLI::App& to, std::string& soc, std::vector<std::string>& outputs,
                              std::vector<std::string>& cpu_nodes) {
    flag(to, "--soc", "NAME", soc, cat(join(built_in_socs()), " or a .json profile. Default: cpu"));
    flag(to, "--outputs", "NAMES", outputs, "Cut the graph at these tensors")->delimiter(',');
    flag(to, "--cpu-nodes", "PATTERN", cpu_nodes, "Keep nodes off the NPU, by name or ONNX operator; may be repeated");
  }

  void add_convert() {
    CLI::App& to = command("convert", "Convert an ONNX model to a container, run it, and report its accuracy",
                           "convert model.onnx --soc=npu310 --quant=int8 --calib photos/ --mean 127.5 --std 127.5",
                           [this] { run_convert(); });
    ConvertOptions& o = convert_;
    to.add_option("model", o.model, "The ONNX file")->required()->type_name("");
    flag(to, "-o,--output", "FILE", o.output, "Default: the model's name with .omf");
    flag(to, "--config", "FILE", config_, "Flags as JSON. Default: <model stem>.omforge.json, if there is one");
    add_graph_flags(to, o.soc, o.outputs, o.cpu_nodes);
    flag(to, "--input-shape", "SHAPES", o.input_shapes, "Like \"a:1,3,224,224;b:1,4\"; repeat it for several shapes");
    flag(to, "--quant", "MODE", o.quant, "none (default), fp16, int8 or weight-int8");
    flag(to, "--calib", "PATH", o.calib, "Calibration samples: pictures, .npy, .npz or .bin");
    flag(to, "--calib-method", "NAME", o.calib_method, "auto (default), minmax, kl, percentile or mse");
    flag(to, "--keep-float", "PATTERN", o.keep_float, "Do not quantize these layers; may be repeated");
    flag(to, "--save-quant-params", "FILE", o.save_quant_params, "Write the quantization parameters as JSON");
    flag(to, "--quant-params", "FILE", o.quant_params, "Use such parameters in place of calibration");
    flag(to, "--mean", "LIST", o.image.mean, "Subtracted from pixels, on the 0-255 scale")->delimiter(',');
    flag(to, "--std", "LIST", o.image.deviation, "Divides pixels, on the 0-255 scale")->delimiter(',');
    flag(to, "--color", "ORDER", o.image.color, "rgb, bgr or gray");
    flag(to, "--resize", "MODE", o.image.resize,
         "stretch (default), center-crop[:SHORT_SIDE] or letterbox[-center][:GRAY]");
    flag(to, "--layout", "LAYOUT", o.image.layout, "nchw or nhwc");
    flag(to, "--input-type", "TYPE", o.ports.input_type, "fp32, fp16, or quantized to uint8 or int8");
    flag(to, "--output-type", "TYPE", o.ports.output_type, "The same, for outputs");
    flag(to, "--input-layout", "LAYOUT", o.ports.input_layout, "nchw or nhwc, if not the one that the model reads");
    add_model_version(to, o.model_version);
    flag(to, "--class-names", "FILE", o.class_names, "One per line; stored, and shown by `run`");
    flag(to, "--eval", "PATH", o.eval, "Samples for the report. Default: those of --calib");
    add_reporting(to, o.labels, o.reports, o.gates);
    add_writer_keys(to);
    to.add_flag_function(
        "--no-compress", [&o](int64_t count) { o.compress = count <= 0; },
        "Store weights as they are, so that the file can be mapped");
    add_threads(to);
  }

  /// Fills in the flags that were not typed.
  void apply_config(CLI::App& to) {
    if (config_.empty()) {
      config_ = fs::path(convert_.model).replace_extension(".omforge.json").string();
      if (!fs::exists(config_)) return;
      terminal_.notice("using " + config_);
    }
    std::vector<std::string> known = flags_of(to);
    std::erase_if(known, [](const std::string& name) { return name == "help" || name == "config"; });
    for (const auto& [name, values] : read_config(config_, known)) {
      CLI::Option* option = to.get_option("--" + name);
      if (option->count() > 0) continue;
      try {
        with_context(config_, [&, &given = values] { option->add_result(given)->run_callback(); });
      } catch (const CLI::ParseError& error) {
        fail_as(ErrorKind::kUsage, config_, ": ", error.what());
      }
    }
  }

  void run_convert() {
    apply_config(*app_.get_subcommand("convert"));
    convert_.keys = keys_.for_writing();
    const Report report = convert(convert_, host_);
    conclude(report);
    if (!report.passed()) terminal_.notice(cat(report.container, " was not written"));
  }

  void conclude(const Report& report) {
    terminal_.print(to_summary(report));
    for (const auto& [name, verdict, passed] : report.gates) {
      if (passed) continue;
      terminal_.error(cat(name, " is not met: ", verdict));
      status_ = ExitStatus::kGateMissed;
    }
  }

  void add_run() {
    CLI::App& to =
        command("run", "Run a container on a sample, or a folder of them", "run model.omf --data cat.jpg", [this] {
          predict_.keys = keys_.for_reading();
          predict(predict_, host_, [this](const std::string& text) { terminal_.print(text); });
        });
    to.add_option("file", predict_.container, "The container")->required()->type_name("");
    flag(to, "--data", "PATH", predict_.data, "Pictures, .npy, .npz or .bin")->required();
    flag(to, "--output-dir", "DIR", predict_.output_dir, "Write each sample's outputs to DIR/<its stem>.npz");
    add_reader_keys(to);
    add_threads(to);
  }

  void add_bench() {
    CLI::App& to =
        command("bench", "Time a container on this machine", "bench model.omf --threads 2 --profile", [this] {
          bench_.keys = keys_.for_reading();
          const Benchmark result = benchmark(bench_);
          terminal_.print(as_json_ ? result.to_json() : result.to_text());
        });
    to.add_option("file", bench_.container, "The container")->required()->type_name("");
    flag(to, "--threads", "N", bench_.threads, "Default: 1")->check(CLI::Range(1, kMostThreads).description(""));
    flag(to, "--runs", "N", bench_.runs, "Default: 50")->check(CLI::Range(1, 1'000'000).description(""));
    to.add_flag("--json", as_json_, "Print JSON");
    to.add_flag("--profile", bench_.profile, "Time each operator too");
    flag(to, "--trace", "FILE", bench_.trace, "Write a timeline that Perfetto opens");
    add_reader_keys(to);
  }

  void add_inspect() {
    CLI::App& to = command("inspect", "Show the inputs, operators and partitions of a model or container",
                           "inspect model.onnx --soc=npu310", [this] {
                             inspect_.keys = keys_.for_reading();
                             terminal_.print(inspect(inspect_, host_));
                           });
    to.add_option("file", inspect_.file, "An ONNX file or a container")->required()->type_name("");
    add_graph_flags(to, inspect_.soc, inspect_.outputs, inspect_.cpu_nodes);
    flag(to, "--dot", "FILE", inspect_.dot, "Draw the partitioned graph for Graphviz");
    flag(to, "--input-shape", "SHAPES", inspect_.input_shape, "Like \"a:1,3,224,224;b:1,4\"");
    add_reader_keys(to);
  }

  void add_compare() {
    CLI::App& to = command("compare", "Report the accuracy of an existing container",
                           "compare model.onnx model.omf --data photos/ --report report.html", [this] {
                             compare_.keys = keys_.for_reading();
                             conclude(compare(compare_, host_));
                           });
    to.add_option("model", compare_.model, "The ONNX file")->required()->type_name("");
    to.add_option("file", compare_.container, "The container")->required()->type_name("");
    flag(to, "--data", "PATH", compare_.data, "Pictures, .npy, .npz or .bin")->required();
    flag(to, "--expected", "DIR", compare_.expected,
         "Compare with DIR/<sample stem>.npz or .npy, not with the ONNX model");
    add_reporting(to, compare_.labels, compare_.reports, compare_.gates);
    add_reader_keys(to);
    add_threads(to);
  }

  void add_key_commands() {
    CLI::App& keygen = command("keygen", "Make keys for signing and encryption", "keygen --output-dir keys", [this] {
      fs::create_directories(path_);
      generate_key_files(path_);
      terminal_.print(
          cat("Wrote to ", path_,
              ":\n  sign.pem     secret, signs containers\n  verify.pem   public, goes to whoever checks them\n"
              "  encrypt.key  secret, encrypts and decrypts them\n"));
    });
    flag(keygen, "--output-dir", "DIR", path_, "Existing keys there are never overwritten")->required();

    CLI::App& check = command("verify", "Check a container's integrity and signature",
                              "verify model.omf --verify-key keys/verify.pem",
                              [this] { terminal_.print(verify(path_, keys_.for_reading())); });
    check.add_option("file", path_, "The container")->required()->type_name("");
    add_reader_keys(check);

    CLI::App& derive = command("derive-key", "Derive an encryption key from a device seed and an app id",
                               "derive-key --seed seed.hex --app-id com.example.camera -o model.key", [this] {
                                 write_derived_key(path_, app_id_, output_);
                                 terminal_.print(cat("Wrote ", output_, "\n"));
                               });
    flag(derive, "--seed", "FILE", path_, "16 or more secret bytes, in hexadecimal")->required();
    flag(derive, "--app-id", "ID", app_id_, "Each app gets a key of its own")->required();
    flag(derive, "-o,--output", "FILE", output_, "Never overwritten")->required();
  }

  void add_export() {
    CLI::App& to = command("export", "Write a container's model for another runtime",
                           "export model.omf --format onnx -o quantized.onnx", [this] {
                             export_.keys = keys_.for_reading();
                             terminal_.print(export_container(export_, host_));
                           });
    to.add_option("file", export_.container, "The container")->required()->type_name("");
    flag(to, "--format", "NAME", export_.format, "onnx (QDQ), ascend (for ATC) or ms (MindSpore Lite)")->required();
    flag(to, "-o,--output", "FILE", export_.output, "It is not encrypted")->required();
    flag(to, "--shape", "N", export_.shape, "Which of several input shapes, from 0");
    add_reader_keys(to);
  }

  void add_seal() {
    CLI::App& to = command("seal", "Sign, encrypt or re-key a container without converting again",
                           "seal model.omf --sign-key sign.pem --encrypt-key encrypt.key --model-version 7", [this] {
                             seal_.old_keys = keys_.for_reading();
                             seal_.new_keys = keys_.for_writing();
                             terminal_.print(seal(seal_));
                           });
    to.add_option("file", seal_.container, "The container")->required()->type_name("");
    flag(to, "-o,--output", "FILE", seal_.output, "Default: replace the container");
    add_model_version(to, seal_.model_version);
    add_writer_keys(to);
    add_reader_keys(to);
  }

  void add_slot() {
    CLI::App& to = command("slot", "Install, show or roll back the model in a two-slot store",
                           "slot install store/ model.omf --verify-key verify.pem", [this] { run_slot(); });
    to.add_option("action", action_, "install, status or rollback")->required()->type_name("");
    to.add_option("folder", output_, "The store")->required()->type_name("");
    to.add_option("file", path_, "The container to install")->type_name("");
    to.add_flag("--allow-downgrade", allow_downgrade_, "Install even a lower model version");
    add_reader_keys(to);
  }

  void run_slot() {
    check_choice("the action", action_, {"install", "status", "rollback"});
    if (path_.empty() == (action_ == "install"))
      fail_as(ErrorKind::kUsage, "write `slot install FOLDER FILE`, `slot status FOLDER` or `slot rollback FOLDER`");
    const OpenKeys keys = keys_.for_reading();
    if (!keys.verify) terminal_.notice("without --verify-key, neither the model nor its version is authenticated");
    if (action_ == "install") return terminal_.print(install_into_slots(output_, path_, keys, allow_downgrade_));
    require(fs::is_directory(output_), output_, " is not a folder; `slot install` creates it");
    if (action_ == "rollback") return terminal_.print(roll_back_slots(output_, keys));
    const auto [text, usable] = describe_slots(output_, keys);
    terminal_.print(text);
    require(usable, output_, " holds no working model");
  }

  Terminal& terminal_;
  CLI::App app_{"Turns an ONNX model into a signed, encrypted INT8 container, and measures what that cost.", "omforge"};
  std::map<const CLI::App*, std::function<void()>> actions_;
  Host host_;
  ExitStatus status_ = ExitStatus::kDone;

  KeyFlags keys_;
  ConvertOptions convert_;
  PredictOptions predict_;
  BenchOptions bench_;
  InspectOptions inspect_;
  CompareOptions compare_;
  SealOptions seal_;
  ExportOptions export_;
  std::map<std::string, Translator> translators_;
  std::string config_, path_, output_, action_, app_id_;
  bool as_json_ = false, allow_downgrade_ = false;
};

}  // namespace

ExitStatus run_command(std::vector<std::string> arguments, const Streams& streams) {
  Terminal terminal(streams);
  try {
    return CommandLine(terminal).run(std::move(arguments), streams);
  } catch (const Error& error) {
    terminal.error(error.what());
    return error.kind() == ErrorKind::kUsage          ? ExitStatus::kUsage
           : error.kind() == ErrorKind::kVerification ? ExitStatus::kNotVerified
                                                      : ExitStatus::kFailed;
  } catch (const std::bad_alloc&) {
    terminal.error("out of memory; try fewer --threads or a smaller --input-shape");
  } catch (const std::exception& error) {
    terminal.error(error.what());
  }
  return ExitStatus::kFailed;
}

}  // namespace omf
