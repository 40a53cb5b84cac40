#pragma once

#include "cli/flag.h"
#include "cli/key_flags.h"
#include "converter/options.h"
#include "converter/stages/remote_device.h"

/// The tables of flags that several commands share.
namespace omf {

/// The flags of one conversion, which configs and batch jobs take too.
Flags convert_flags(ConvertOptions& options, KeyFlags& keys, int& threads);

Flags graph_flags(std::string& soc, std::vector<std::string>& outputs, std::vector<std::string>& cpu_nodes);
Flags report_flags(std::string& labels, std::vector<std::string>& reports, CheckOptions& check);

constexpr int kMostThreads = 1024;
Flags threads_flag(int& threads);
Flags backend_flag(std::string& backend);
Flags precision_flag(std::string& precision);
Flags device_flags(DeviceOptions& device);
Flag container_argument(std::string& path);

/// Reads "a:1,3,224,224;b:1,4".
Target input_shapes(InputShapes& shapes, DimensionChoices& dimensions);
Flags dimension_flag(DimensionChoices& dimensions);
/// For a container that has ranges.
Flags length_flag(NamedLengths& lengths, const char* help);
Flags import_flags(FixedInputs& fixed, int64_t& max_trips);
Flags state_flag(std::vector<StatePattern>& states);

}  // namespace omf
