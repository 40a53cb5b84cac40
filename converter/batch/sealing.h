#pragma once

#include "converter/batch/job.h"

// A job may run on another machine, where its keys may not arrive: Slurm passes on the environment only if it is set
// up to. So the job is told what it must do, and what it has written is checked.

namespace omf {

/// What the batch demands of a job's process.
struct SealDemand {
  bool is_signed = false, is_encrypted = false;
};

/// In the job's process, before anything is written: throws if a key that the demand needs is not there.
void check_keys_arrived(const SealDemand& demand, const SealKeys& keys);

/// In the batch: turns the result into a failure unless its container is signed and encrypted with `keys`. A
/// container that is not is removed, so that it cannot be shipped.
void check_sealed(JobResult& result, const SealKeys& keys);

}  // namespace omf
