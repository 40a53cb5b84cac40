#pragma once

#include "format/bytes.h"
#include "format/program.h"

namespace omf {

/// A model as a container's two segments hold it, before compression and encryption.
struct Segments {
  Bytes graph;    ///< A FlatBuffer; see model.fbs.
  Bytes weights;  ///< Aligned constants, then kSlackBytes of zeros.
};

Segments serialize(const Model& model);
/// Gives a validated model, whose constants point into `segments.weights`. Both segments must be aligned.
Model deserialize(const Segments& segments);

}  // namespace omf
