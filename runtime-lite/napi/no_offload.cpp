// Takes the place of offload.cpp in the module that has no network code.

#include "binding.h"

namespace omf::js {
namespace {

napi_value refuse_offload(const Call& /*call*/) {
  throw Failure{OMF_ERROR_UNSUPPORTED, "this module has no network code; load omforge_offload in its place"};
}

}  // namespace

void add_offload(const Maker& make, napi_value model) {
  make.extend(model, {{"offloadTo", function<refuse_offload>(make)}});
}

}  // namespace omf::js
