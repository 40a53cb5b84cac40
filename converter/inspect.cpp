#include "converter/inspect.h"

#include "converter/file_checks.h"
#include "converter/report/forms.h"
#include "converter/stages/assemble.h"
#include "format/file.h"

namespace omf {
namespace {

Inspection inspect_container(const InspectOptions& options, const Bytes& file) {
  Inspection found;
  found.container = with_context(options.file, [&] { return verify_container(file, options.keys.verify); });
  const bool is_locked = found.container->is_encrypted && !options.keys.decrypt;
  // A drawing cannot do without the model, so there the missing key is an error.
  if (!is_locked || !options.dot.empty()) found.model = open_container(options.file, options.keys);
  return found;
}

Inspection inspect_source(const InspectOptions& options, const Host& host) {
  const Soc soc = load_soc(options.soc);
  const ConvertOptions conversion{.model = options.file,
                                  .input_shapes = {options.input_shapes},
                                  .outputs = options.outputs,
                                  .fixed_inputs = options.fixed_inputs,
                                  .max_trips = options.max_trips,
                                  .states = options.states,
                                  .dimensions = options.dimensions,
                                  .cpu_nodes = options.cpu_nodes};
  Warnings warnings(host);
  const PreparedModel prepared = prepare_model(conversion, soc, host, warnings);
  const PlacedModel placed = place_without_samples(prepared, soc, options.cpu_nodes);
  AssembledModel assembled = assemble_model(placed, QuantScheme{}, QuantPlan{}, PortOptions{}, soc);
  return {.source = prepared.source, .model = std::move(assembled.model), .estimate = assembled.estimate};
}

}  // namespace

Inspection inspect(const InspectOptions& options, const Host& host) {
  const Bytes file = read_file(options.file);
  const bool is_container = looks_like_container(file);
  FileGuard guard;
  guard.writes(options.dot, "the drawing");
  guard.reads(options.file, "the model");
  if (!is_container && !options.dot.empty()) guard_model(guard, options.file);

  Inspection found = is_container ? inspect_container(options, file) : inspect_source(options, host);
  if (!options.dot.empty()) write_file(options.dot, to_dot(found.model->programs.front()));
  return found;
}

}  // namespace omf
