"""Batches. They run in the native program, since they start processes and answer signals."""

import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from omforge.errors import BatchError, InputError, UsageError
from omforge.flags import AnyPath, settings_of
from omforge.launcher import PROGRAM
from omforge.results import Result

USAGE_STATUS = 2


def batch(jobs_file: AnyPath, **flags: Any) -> Result:
    """Converts a folder of models or a JSON list of jobs, here or on Slurm, and gives the JSON summary.

    Raises `BatchError`, which holds that summary, unless every job passed.
    """
    with TemporaryDirectory(prefix="omforge-") as scratch:
        summary, printed = Path(scratch, "summary.json"), Path(scratch, "printed.txt")
        settings = settings_of({**flags, "summary": [flags.get("summary"), summary]})
        words = [b"--%s=%s" % (name.encode(), value) for name, values in settings.items() for value in values]
        with printed.open("w") as output:
            status, messages = _run([PROGRAM, "batch", *words, "--", jobs_file], output)
        if not summary.exists():
            raise (UsageError if status == USAGE_STATUS else InputError)(messages.strip())
        result = Result(summary.read_text(encoding="utf-8"), printed.read_text(encoding="utf-8", errors="replace"))
    if status != 0:
        raise BatchError(result)
    return result


def _run(command: list[Any], output: IO[str]) -> tuple[int, str]:
    """Shows the program's messages as they come, which in a notebook only Python can. Gives its status and them."""
    messages = []
    with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, encoding="utf-8", errors="replace") as child:
        assert child.stderr is not None
        try:
            for line in child.stderr:
                messages.append(line)
                print(line, end="", file=sys.stderr)
        except KeyboardInterrupt:
            child.send_signal(signal.SIGINT)  # It then cancels its jobs.
            child.communicate()
            raise
    return child.returncode, "".join(messages)
