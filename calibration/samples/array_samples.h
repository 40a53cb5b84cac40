#pragma once

#include <map>
#include <string>
#include <vector>

#include "calibration/samples/npy.h"
#include "calibration/samples/sample_source.h"

/// Matches stored arrays to a model's inputs.
namespace omf {

/// The arrays of an archive in the order of the inputs. A lone array serves a lone input, whatever its name.
std::vector<StoredArray> arrays_by_input(const std::map<std::string, StoredArray>& named, const Signature& signature);

/// How many samples the arrays hold: one, with or without its batch dimension, or a stack. Throws if they do not fit.
int64_t count_samples(const std::vector<StoredArray>& arrays, const Signature& signature);

/// One of the `count` samples that the arrays hold. Throws if it holds NaN.
std::vector<Tensor> extract_sample(const std::vector<StoredArray>& arrays, const Signature& signature, int64_t position,
                                   int64_t count);

/// Whether an array has the 8-bit type that the source model gives an input, and so holds its levels.
bool holds_levels(const StoredArray& array, const Signature& signature, size_t input);

/// Whether the arrays are uint8 pixels for a lone float input whose pictures `steps` normalizes.
bool holds_raw_pixels(const std::vector<StoredArray>& arrays, const Signature& signature, const Preprocessing& steps);
/// Such pixels as the model's input. They keep their size, layout and order of channels.
Tensor normalize_pixels(const Tensor& pixels, const Preprocessing& steps);

}  // namespace omf
