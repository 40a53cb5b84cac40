#pragma once

#include <omforge/runtime.h>

#include "runtime-lite/preprocess.h"

namespace omf::api {

/// Throws unless all of the frame's planes lie within its bytes.
ImageView view_of(const omf_frame& frame);

}  // namespace omf::api
