// Like routines.cpp it is compiled once per instruction set, and exports only its table.

#include "runtime-lite/simd/sequence_routines.h"

#include "runtime-lite/simd/attention-inl.h"
#include "runtime-lite/simd/rows-inl.h"

namespace omf::simd::sequence {

extern const SequenceRoutines OMF_SIMD_PATH{
    normalize,  exponentiate, largest_of, quantize_row, finish_dynamic, dot_rows,
    weigh_rows, add_mask,     row_peaks,  scale_rows,   pack_levels,    quantize_powers,
};

}  // namespace omf::simd::sequence
