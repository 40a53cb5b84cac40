#pragma once

#include "converter/options.h"
#include "converter/report/report.h"

namespace omf {

struct InspectOptions {
  std::string file;
  std::string dot;  ///< Where to draw the partitioned graph.
  // For a source model.
  std::string soc = "cpu";
  InputShapes input_shapes;
  FixedInputs fixed_inputs;
  int64_t max_trips = kDefaultMaxTrips;
  std::vector<StatePattern> states;
  DimensionChoices dimensions;
  std::vector<std::string> outputs, cpu_nodes;
  // For a container.
  OpenKeys keys;
};

struct Inspection {
  std::optional<ContainerInfo> container;  ///< One of these two is set.
  std::optional<SourceFacts> source;
  std::optional<Model> model;  ///< Unset if it is encrypted and no key was given.
  std::optional<Estimate> estimate;
};

/// Opens a container, or works out what a source model would become without quantization. Like convert(), it throws
/// with the list of nodes that cannot be converted.
Inspection inspect(const InspectOptions& options, const Host& host = {});

}  // namespace omf
