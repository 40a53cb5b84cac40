#pragma once

#include "cli/flag.h"

namespace omf {

struct JobsFile {
  struct Entry {
    std::string name;
    Settings settings;  ///< With a "model", and perhaps a "config".
  };

  std::string output_dir;
  std::vector<Entry> jobs;
};

/// Expands the defaults and the matrix of a jobs file; see docs/batch.md. `known` lists the flags of a conversion, and
/// `typed` wins over the file.
JobsFile read_jobs_file(const std::string& path, const Flags& known, const Settings& typed);

}  // namespace omf
