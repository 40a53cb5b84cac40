#include "runtime-lite/updates/rollout.h"

#include <cstring>

namespace omf {

uint32_t rollout_place(std::string_view device_id) {
  // The model's version is left out, so that a new version with a larger share still only adds devices.
  const crypto::Digest digest = crypto::sha256(cat("omforge rollout v1", device_id));
  uint64_t number = 0;
  std::memcpy(&number, digest.data(), sizeof(number));
  return number % kRolloutSteps;
}

void check_rollout(const ContainerInfo& container, std::string_view device_id) {
  if (container.rollout == kRolloutSteps) return;
  if (device_id.empty())
    fail_as(ErrorKind::kDeclined, "the model is for a share of the devices only; give this one's id");
  if (rollout_place(device_id) >= container.rollout)
    fail_as(ErrorKind::kDeclined, "this device is not yet in the model's roll-out; try again when its share is raised");
}

}  // namespace omf
