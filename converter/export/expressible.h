#pragma once

#include <set>
#include <string>

#include "converter/options.h"
#include "format/program.h"
#include "optimizer/soc.h"

// Where our programs round in another way than an export can, and how they are brought into line.

namespace omf {

/// Takes from a target what the format cannot express, so that the recipe does not count on it.
void restrict_to_export(Soc& soc, ExportFormat format);

/// The integer layers whose sums unfuse() leaves in float. Other runtimes would compute all of such a layer in float.
std::set<std::string> layers_with_float_sums(const Program& program);

/// Changes a program to round wherever its export will, and only there:
/// - Packed weights become INT8 with one scale per channel.
/// - Integer layers are unfused. Those whose sums would be floats get their `levels` instead.
void round_as_exported(Program& program, const SumLevelsByLayer& levels, ExportFormat format);

/// How many of the integer layers of such a program the format's runtime has to compute in float.
int64_t count_layers_left_in_float(const Program& program, ExportFormat format);

}  // namespace omf
