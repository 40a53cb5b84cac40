#pragma once

#include "format/bytes.h"
#include "format/program.h"

namespace omf {

/// What this release writes. It reads every version up to this one.
constexpr uint32_t kFormatVersion = 2;

/// A model as a container's two segments hold it, before compression and encryption.
struct Segments {
  Bytes graph;    ///< A FlatBuffer; see model.fbs.
  Bytes weights;  ///< Aligned constants, then kSlackBytes of zeros.
};

Segments serialize(const Model& model);
/// Gives a validated model, whose constants point into `segments.weights`. Both segments must be aligned.
/// One of an older `version` is upgraded here, so that no other code has to know about versions.
Model deserialize(const Segments& segments, uint32_t version = kFormatVersion);

}  // namespace omf
