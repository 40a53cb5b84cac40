#pragma once

#include "converter/batch/job.h"
#include "converter/host.h"
#include "converter/options.h"

namespace omf {

struct CacheUse {
  std::string folder;        ///< Empty for no cache.
  bool lookup_only = false;  ///< A job that is not in it is left as not run.
};

/// What a job's process does: writes the files that convert() would, from the cache if they are there.
JobResult convert_as_job(const ConvertOptions& options, const CacheUse& use, Host host);

}  // namespace omf
