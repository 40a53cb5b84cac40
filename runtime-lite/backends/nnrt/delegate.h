#pragma once

#include "runtime-lite/delegate.h"

namespace omf {

/// Runs partitions through OpenHarmony's Neural Network Runtime. Where that is missing it objects to every operation.
const Delegate& nnrt_delegate();

}  // namespace omf
