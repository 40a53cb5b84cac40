"""Runs a command on a thread of its own, so that the calling one can show progress and answer Ctrl-C."""

import logging
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from numpy.typing import NDArray
from tqdm import tqdm

from omforge import _native
from omforge.flags import settings_of

LOGGER = logging.getLogger("omforge")
POLL_SECONDS = 0.1
QUIET_SECONDS = 0.5  # A job that is over sooner shows no bar.
GRACE_SECONDS = 0.5  # A stopped job that needs longer winds down in the background, and writes nothing.


class Scorer(NamedTuple):
    """A user's metric, as the native stages call it."""

    name: str
    score: Callable[[str, dict[str, NDArray[Any]]], float] | None


NO_SCORER = Scorer("", None)


class Outcome(NamedTuple):
    json: str
    text: str
    html: str


def perform(command: str, flags: Mapping[str, Any], scorer: Scorer = NO_SCORER, *, quiet: bool = False) -> Outcome:
    job = _native.Job()
    pool = ThreadPoolExecutor(1, "omforge")
    running = pool.submit(job.run, command, settings_of(flags), *scorer)
    try:
        if not quiet:
            _follow(job, running)
        return Outcome(*running.result())
    finally:
        job.stop()
        wait([running], GRACE_SECONDS)
        pool.shutdown(wait=False)


def _follow(job: _native.Job, running: Future[Any]) -> None:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    layout = "{desc} {bar:24} {n_fmt}/{total_fmt}"
    with tqdm(bar_format=layout, leave=False, delay=QUIET_SECONDS, miniters=0, disable=not is_watched) as bar:
        is_done = False
        while not is_done:
            is_done = bool(wait([running], POLL_SECONDS).done)
            for notice in job.take_notices():
                bar.clear()
                LOGGER.warning("omforge: %s", notice)
            step, done, total = job.progress()
            if total > 0:
                bar.desc, bar.total, bar.n, bar.last_print_n = step, total, done, done
                bar.update(0)
