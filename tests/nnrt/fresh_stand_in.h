#pragma once

#include <dlfcn.h>

#include "helpers/catch.h"
#include "nnrt/stand_in.h"

namespace omf::test {

/// Resets the stand-in. Once it is loaded, the backend finds it under the real library's name.
inline stand_in::Controls& fresh_stand_in() {
  void* library = ::dlopen(NNRT_STAND_IN, RTLD_NOW);
  REQUIRE(library != nullptr);
  return *reinterpret_cast<stand_in::Controls* (*)()>(::dlsym(library, "stand_in_controls"))() = {};
}

}  // namespace omf::test
