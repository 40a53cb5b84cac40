#pragma once

#include "calibration/samples/sample_files.h"
#include "calibration/samples/sample_source.h"
#include "format/sound.h"

namespace omf {

/// The windows of sound files, as a device would make them of the same PCM: one sequence per file, or without a hop one
/// sample. `input` is the model's one input. Every file is read here, so that a damaged one is refused at once.
std::shared_ptr<const SampleSource> open_sound_source(const SampleFiles& found, const SoundInput& sound,
                                                      const Signature& inputs);

}  // namespace omf
