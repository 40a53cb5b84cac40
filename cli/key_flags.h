#pragma once

#include <string>

#include "cli/flag.h"
#include "format/keys.h"

namespace omf {

/// The key files named on the command line. Where one is not, an environment variable may hold the key's text.
struct KeyFlags {
  std::string sign, encrypt, verify, decrypt;

  Flags writer_flags();
  Flags reader_flags();
  SealKeys for_writing() const;
  OpenKeys for_reading() const;
};

}  // namespace omf
