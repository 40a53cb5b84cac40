#pragma once

#include "converter/lengths/ranged_model.h"
#include "converter/lengths/reference.h"
#include "converter/stages/open_samples.h"

/// What the stages do for a model whose dimensions have ranges.
namespace omf {

struct RangedShape {
  RangedModel model;
  std::vector<OpenState> states;  ///< As they are at the bottom of the ranges.
  ImportAt import_at;
};

/// Stage 1 for such a model. `top` is set to its import at the top of the ranges.
PreparedShape prepare_ranged_shape(const ConvertOptions& options, const Soc& soc, ImportedModel& top,
                                   Warnings& warnings);

/// The quantizer works on one fixed graph. This makes it that of the shortest probe which holds every calibration
/// sample, and stretches the quantizer's samples to it. Those that the container is checked on keep their lengths.
void settle_on_one_probe(PreparedShape& shape, ShapeSamples& samples);

/// One program for all lengths, out of what `finish` makes of each probe's graph.
Program assemble_ranged_program(const RangedShape& shape, const std::function<Graph(const Graph&)>& finish);

}  // namespace omf
