#pragma once

#include "cli/commands.h"
#include "cli/conversion_flags.h"
#include "cli/flag.h"
#include "cli/key_flags.h"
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
};

/// convert, compare, inspect and the like, which read source models.
Commands model_commands(Context& context);
/// run, bench and export, which need only a container.
Commands container_commands(Context& context);
/// seal, slot, serve and the like, which get a container to its devices.
Commands deploy_commands(Context& context);
Commands batch_commands(Context& context);

}  // namespace omf
