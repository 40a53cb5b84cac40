#pragma once

#include "converter/frontend/load_model.h"
#include "converter/options.h"
#include "converter/postprocess/head.h"
#include "converter/report/report.h"
#include "optimizer/soc.h"

/// Stage 1: the source model is imported at each input shape, optimized, and rewritten in the SoC's operators.
namespace omf {

struct RangedShape;

struct PreparedShape {
  Signature inputs;
  Graph imported;  ///< Before any pass. As the reference of the report, it lets omforge's own faults show too.
  Graph graph;     ///< Ready to be placed. It is float, unless the source model came quantized.
  std::optional<Head> head;
  std::vector<OpenState> states;  ///< They are the last ports of `graph`. `imported` carries them itself.
  /// Set if dimensions have ranges. `inputs` and `imported` are then at their top, and `graph` is that of one probe.
  std::shared_ptr<const RangedShape> ranged;
};

struct PreparedModel {
  SourceFacts source;
  std::vector<PreparedShape> shapes;  ///< At least one.
  // What the model's file says about its use. Flags come first.
  std::optional<PixelNormalization> normalization;
  std::vector<std::string> class_names;

  std::vector<Signature> input_signatures() const;
};

PreparedModel prepare_model(const ConvertOptions& options, const Soc& soc, const Host& host, Warnings& warnings);

}  // namespace omf
