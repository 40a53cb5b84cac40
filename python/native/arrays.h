#pragma once

#include <nanobind/ndarray.h>

#include "calibration/samples/npy.h"

/// Between NumPy's arrays and ours. Both functions need the GIL.
namespace omf::python {

using InputArray = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;

StoredArray copy_from_numpy(const InputArray& array);
nanobind::object copy_to_numpy(const Tensor& tensor);

}  // namespace omf::python
