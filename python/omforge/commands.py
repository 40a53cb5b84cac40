"""The commands as functions. Each takes its flags as keywords, with _ for -, and None unsets one."""

from typing import Any

from omforge.errors import GateError, UsageError
from omforge.flags import AnyPath, is_path
from omforge.jobs import Outcome, perform
from omforge.results import Report, Result
from omforge.staging import Metric, is_pt2_file, staged


def convert(
    model: Any,
    output: AnyPath | None = None,
    *,
    example_inputs: Any = None,
    metric: Metric | None = None,
    **flags: Any,
) -> Report:
    """Converts a model to a container, runs that file, and reports what was lost.

    The model is a path, an `onnx.ModelProto`, a `torch.nn.Module` or an exported program. `calib` and `eval` are
    paths, arrays, tensors, dicts, or anything that yields those, perhaps with labels. `metric(outputs, label)` scores
    one sample from 0 to 1. If a gate is missed, this raises `GateError` and writes no container.
    """
    if output is not None:
        flags["output"] = output
    elif not is_path(model):
        raise UsageError("a model in memory needs output=, the path of the container")
    if is_pt2_file(model):
        flags["exported_from"] = model
    with staged(model, flags, example_inputs, metric) as job:
        return _verdict(perform("convert", *job))


def compare(
    model: Any, file: AnyPath, data: Any, *, example_inputs: Any = None, metric: Metric | None = None, **flags: Any
) -> Report:
    """Reports the accuracy of a container or an export. The arguments are as for `convert`."""
    with staged(model, {**flags, "file": file, "data": data}, example_inputs, metric) as job:
        return _verdict(perform("compare", *job))


def inspect(file: Any, *, example_inputs: Any = None, **flags: Any) -> Result:
    """Describes a container, or what a model would become."""
    with staged(file, flags, example_inputs) as job:
        job.flags["file"] = job.flags.pop("model")
        return _result(perform("inspect", job.flags))


def export(file: AnyPath, output: AnyPath, *, format: str, **flags: Any) -> Result:
    """Writes a container's model for another runtime. The result has `files` and `atc_command`."""
    return _result(perform("export", {**flags, "file": file, "output": output, "format": format}))


def keygen(output_dir: AnyPath) -> None:
    """Makes sign.pem, verify.pem and encrypt.key. Keys that are there already are never overwritten."""
    perform("keygen", {"output_dir": output_dir})


def _result(outcome: Outcome) -> Result:
    return Result(outcome.json, outcome.text)


def _verdict(outcome: Outcome) -> Report:
    report = Report(*outcome)
    if not report["passed"]:
        raise GateError(report)
    return report
