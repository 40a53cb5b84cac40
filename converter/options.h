#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/samples/samples.h"
#include "format/keys.h"
#include "quantizer/quantize.h"
#include "support/workers.h"

namespace omf {

/// Where a long job runs, and how it speaks to its user.
struct Host {
  Workers workers;
  std::function<void(const std::string&)> notice = [](const std::string&) {};
};

/// Image preprocessing as flags spell it. What is empty is worked out from the model's input.
struct ImageOptions {
  std::vector<float> mean, deviation;
  std::string color, resize, layout;

  bool any() const {
    return !mean.empty() || !deviation.empty() || !color.empty() || !resize.empty() || !layout.empty();
  }
  Preprocessing resolve(const Signature& inputs) const;
};

/// How inputs and outputs are held, as flags spell it. What is empty stays as in the model.
struct PortOptions {
  std::string input_type, output_type, input_layout;

  void check(bool has_calibration) const;
  bool are_quantized() const { return input_type.ends_with("int8") || output_type.ends_with("int8"); }
  /// Runs on an imported graph. `image` tells which layout the model reads.
  void change_layouts(Graph& graph, const ImageOptions& image) const;
  /// The preprocessing for the inputs after that.
  ImageOptions moved(ImageOptions image) const;
  /// Runs on a quantized graph, before it is partitioned.
  void change_types(Graph& graph, const Soc& soc,
                    const std::function<Range(const Port&, bool is_input)>& range_of) const;
};

/// What a port's 256 levels have to cover. An input keeps the range that the plan gave it.
Range port_range(const std::string& name, bool is_input, const Graph& graph, const Statistics& statistics,
                 const QuantPlan& plan);

/// What a container is held to. Missing one means exit status 3.
struct Gates {
  std::optional<double> min_cosine;
  std::optional<int64_t> max_size, max_memory;
  std::optional<double> min_npu_share;
};

/// The flags of `omforge convert`; see docs/command-line.md.
struct ConvertOptions {
  std::string model, output;
  std::string soc = "cpu", quant = "none", calib_method = "auto";
  std::string calib, eval, labels, class_names;
  std::vector<std::string> input_shapes, outputs, cpu_nodes, keep_float, reports;
  std::string quant_params, save_quant_params;
  PortOptions ports;
  uint64_t model_version = 0;
  ImageOptions image;
  Gates gates;
  SealKeys keys;
  bool compress = true;

  std::string container_path() const;
};

/// Throws if one of the files to write could not be, or would replace the model or another of them.
void check_destinations(const ConvertOptions& options);

/// Reads "7MB", "512KiB" or "1000". kB, MB and GB are powers of 1000.
int64_t parse_byte_size(const std::string& text);

/// Throws a usage error unless `value` is one of `known`.
void check_choice(const std::string& flag, const std::string& value, const std::vector<std::string>& known);

/// Throws if a file could not be written there, so that a long job does not fail at its very end.
void check_writable(const std::string& path);

}  // namespace omf
