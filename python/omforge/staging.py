"""Gives what is in memory the form that the stages read: a model, samples and labels as files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from omforge import _native
from omforge.errors import UsageError
from omforge.flags import is_path, values_of
from omforge.items import Array, is_instance_of, items_of
from omforge.jobs import LOGGER, NO_SCORER, Scorer
from omforge.spool import Spool

Metric = Callable[[dict[str, Array], Any], float]
SAMPLE_FLAGS = ("calib", "eval", "data")  # The last that is given is what the report is about.
ITEMS_CHECKED_AGAINST_PYTORCH = 4


class Staged(NamedTuple):
    flags: dict[str, Any]
    scorer: Scorer


def is_pt2_file(model: object) -> bool:
    return is_path(model) and Path(model).suffix.lower() == ".pt2"


@contextmanager
def staged(model: Any, flags: dict[str, Any], example: Any = None, metric: Metric | None = None) -> Iterator[Staged]:
    """The flags, with "model" among them, and a path in place of all that was in memory."""
    given = {name: flags[name] for name in SAMPLE_FLAGS if flags.get(name) is not None}
    streams = {name: items_of(samples) for name, samples in given.items() if not is_path(samples)}
    # A job that was stopped may still be winding down in there.
    with TemporaryDirectory(prefix="omforge-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        first_items: list[Any] = []
        have_batch_axis = True
        if first := next(iter(streams), None):
            first_items = list(islice(streams[first], ITEMS_CHECKED_AGAINST_PYTORCH))
            streams[first] = chain(first_items, streams[first])
            have_batch_axis = not is_instance_of(given[first], "torch.utils.data", "Dataset")
        flags = {**flags, "model": _model_file(model, folder, example, first_items, have_batch_axis)}
        reported = next(reversed(given), None)
        spool = _spool_samples(streams, reported, flags, folder)
        yield Staged(flags, _attach_labels(spool, flags, metric))


def _model_file(model: Any, folder: Path, example: Any, items: list[Any], have_batch_axis: bool) -> Any:
    if is_path(model) and not is_pt2_file(model):
        return model
    if is_instance_of(model, "onnx", "ModelProto"):
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"
    is_module = is_instance_of(model, "torch.nn", "Module")
    if not is_module and not is_pt2_file(model) and not is_instance_of(model, "torch.export", "ExportedProgram"):
        raise UsageError(
            f"a model is a path, an onnx.ModelProto, a torch.nn.Module or an exported program, not {type(model)}"
        )
    try:
        from omforge import pytorch
    except ImportError as error:
        raise UsageError(f"a .pt2 file needs {error.name}; pip install 'omforge[torch]'") from error
    path = folder / f"{Path(model).stem if is_path(model) else type(model).__name__}.onnx"
    if is_path(model):
        LOGGER.warning("omforge: loading a .pt2 file can run code, so give only files that you trust")
        model = pytorch.load_program(Path(model))
    pytorch.export_checked(model, path, example, items, have_batch_axis)
    return path


def _spool_samples(
    streams: dict[str, Iterator[Any]], reported: str | None, flags: dict[str, Any], folder: Path
) -> Spool | None:
    """Replaces the samples among the flags. Gives the spool of those that the report is about, if they have one."""
    labels = flags.get("labels")
    labels_are_values = labels is not None and not is_path(labels)
    if labels_are_values and reported not in streams:
        raise UsageError("labels in memory go with samples in memory; for a folder of samples, give a file of labels")
    if not streams:
        return None
    fixed = {value.decode().partition("=")[0] for value in values_of("set_input", flags.get("set_input"))}
    ranks = {name: rank for name, rank in _native.inputs_of(bytes(Path(flags["model"]))) if name not in fixed}
    spools = {name: Spool(folder / name, ranks) for name in streams}
    for name, items in streams.items():
        is_reported = name == reported
        own_labels = iter(flags["labels"]) if is_reported and labels_are_values else None
        flags[name] = spools[name].write(items, own_labels, keep_labels=is_reported and "labels" not in flags)
    if labels_are_values:
        flags["labels"] = None
    return spools.get(reported or "")


def _attach_labels(spool: Spool | None, flags: dict[str, Any], metric: Metric | None) -> Scorer:
    """Labels go to the user's metric as they are, or else to omforge's own as a list."""
    if metric is None:
        if spool and spool.has_labels:
            flags["labels"] = spool.write_label_list()
            if flags["labels"] is None:
                LOGGER.warning("omforge: these labels are no classes, numbers or texts, so they need a metric=")
        return NO_SCORER
    if flags.get("labels") is not None:
        raise UsageError("a metric takes labels in memory; without any it gets each sample's name to look them up by")

    def score(sample: str, outputs: dict[str, Array]) -> float:
        return float(metric(outputs, spool.label_of(sample) if spool else sample))

    return Scorer(getattr(metric, "__name__", type(metric).__name__), score)
