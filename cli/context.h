#pragma once

#include <variant>

#include "cli/commands.h"
#include "cli/conversion_flags.h"
#include "cli/flag.h"
#include "cli/key_flags.h"
#include "converter/export/export.h"
#include "converter/inspect.h"
#include "converter/options.h"

namespace omf {

/// What the commands share.
struct Context {
  Terminal& terminal;
  Host host;
  KeyFlags keys;
  Settings typed;   ///< The flags on the command line.
  FileGuard files;  ///< Knows of the files that those name.
  ExitStatus status = ExitStatus::kDone;

  // For a caller that is a program, and has no use for the text.
  std::optional<OwnMetric> metric;
  std::variant<std::monostate, Report, Inspection, Exported> result;
};

/// Does what the command line would for those flags, and leaves the outcome in the context.
void perform(const std::string& command, const Settings& settings, Context& context);

/// convert, compare, inspect and the like, which read source models.
Commands model_commands(Context& context);
/// run, bench and export, which need only a container.
Commands container_commands(Context& context);
/// seal, slot, serve and the like, which get a container to its devices.
Commands deploy_commands(Context& context);
Commands batch_commands(Context& context);

}  // namespace omf
