#pragma once

#include "format/program.h"

namespace omf {

/// Whether a partition asks the CPU for FP16 arithmetic, in those of its operations that suit it.
inline bool asks_for_half_arithmetic(const Partition& partition) {
  return partition.device == Device::kCpu && partition.half_precision;
}

/// Those are the float layers with FP16 weights. A depthwise one waits for memory, and would gain nothing.
inline bool suits_half_arithmetic(const Program& program, const Operation& operation) {
  return as_layer(operation.op) != nullptr && !program.is_integer_layer(operation) &&
         program.type(operation.inputs[Layer::kWeights]).encoding.is_half() &&
         !layer_geometry(operation.op, program.operands(operation)).depthwise();
}

}  // namespace omf
