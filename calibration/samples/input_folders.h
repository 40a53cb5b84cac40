#pragma once

#include "calibration/samples/sample_files.h"
#include "calibration/samples/samples.h"

// Samples for a model with several inputs, from a folder for each: left/0001.png and right/0001.png are one sample.

namespace omf {

/// Whether the files can only be meant in that way, since the model has several inputs and not all are .npz archives.
bool needs_folder_per_input(const SampleFiles& found, const Signature& inputs);

/// One source per signature, as SampleSet::open describes.
std::vector<std::shared_ptr<const SampleSource>> open_input_folders(const SampleFiles& found,
                                                                    const std::vector<Signature>& signatures,
                                                                    const std::optional<Preprocessing>& preprocessing,
                                                                    SampleSet::Pictures pictures);

/// The input that a model's preprocessing is written for: the first that can hold color pictures, or else gray ones.
size_t main_picture_input(const Signature& inputs);

/// The preprocessing of the main picture input, for any input. A gray one beside it is usually a mask: where the mean
/// and deviation are per color, and so cannot apply, it gets values from 0 to 1.
Preprocessing preprocessing_of_input(Preprocessing steps, const TensorType& input);

}  // namespace omf
