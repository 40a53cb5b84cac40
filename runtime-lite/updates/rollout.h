#pragma once

#include <string_view>

#include "format/container.h"

namespace omf {

/// A device's place in every roll-out, from 0 to kRolloutSteps - 1. It takes a container whose share reaches past that.
uint32_t rollout_place(std::string_view device_id);

/// Throws an error of kind kDeclined unless this device is among those that the container is for.
void check_rollout(const ContainerInfo& container, std::string_view device_id);

}  // namespace omf
