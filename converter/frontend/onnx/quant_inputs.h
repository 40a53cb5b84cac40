#pragma once

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/onnx/source_node.h"

namespace omf {

/// A scale or a zero point as floats that broadcast against `data`, along `axis` if it is a vector. An input that is
/// left out is zero.
ValueId quant_input(ImportBuilder& b, const SourceNode& node, size_t input, ValueId data, int64_t axis);

}  // namespace omf
