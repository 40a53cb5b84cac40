"""The `omforge` command of the wheel. It hands over to the native program, after exporting any .pt2 file."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from omforge import _native
from omforge.errors import Error, UsageError
from omforge.staging import is_pt2_file, staged

PROGRAM = Path(_native.__file__).with_name("omforge")
COMMANDS_WITH_A_MODEL = ("convert", "compare", "inspect")


def main() -> int:
    arguments = sys.argv[1:]
    takes_model = bool(arguments) and arguments[0] in COMMANDS_WITH_A_MODEL
    model = next(filter(is_pt2_file, arguments), None) if takes_model else None
    if model is None:
        # Python ignores these, and a program that it starts would inherit that.
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.execv(PROGRAM, [str(PROGRAM), *arguments])
    try:
        with staged(model, {}) as job:
            arguments[arguments.index(model)] = str(job.flags["model"])
            origin = [f"--exported-from={model}"] if arguments[0] == "convert" else []
            return subprocess.call([PROGRAM, *arguments, *origin])
    except Error as error:
        print(f"omforge: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
