"""Exports a PyTorch model with PyTorch's own exporter, and checks the result. Nothing else imports torch."""

import inspect
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from omforge.errors import ExportError, InputError, UnsupportedError, UsageError
from omforge.flags import is_path
from omforge.items import LABEL_KEYS, is_array, split_item, to_numpy
from omforge.jobs import perform
from omforge.spool import save_arrays

Inputs = dict[str, torch.Tensor]

# Float sums in another order stay far above this, and an export that computes something else falls far below.
LEAST_COSINE = 0.9999
EXPORTING = Lock()  # The exporter keeps global state.


def load_program(path: Path) -> ExportedProgram:
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        raise ExportError(f"PyTorch cannot load {path}; save it with torch.export.save(): {error}") from error


def export_checked(model: Any, path: Path, example: Any, items: Sequence[Any], have_batch_axis: bool) -> None:
    """Writes the ONNX file. It is checked on the example and on `items`, which are the first of the samples."""
    if isinstance(model, torch.jit.ScriptModule):
        raise UnsupportedError("PyTorch's exporter takes no TorchScript; give the module that it was made from")
    with EXPORTING, _ready_to_run(model) as module, torch.no_grad():
        if isinstance(model, ExportedProgram):
            example = _example_of_program(model)
        elif example is not None:
            example = _named(module, example)
        names = list(example) if example is not None else _input_names(module, items)
        trials = [inputs for item in items if (inputs := _first_sample(item, names, have_batch_axis)) is not None]
        if example is None and not trials:
            raise UsageError("the samples are no arrays, so the export needs example_inputs=torch.rand(1, ...)")
        example = example or _as_module_takes(trials[0], module)
        trials = [example, *(_like(example, trial) for trial in trials if _have_same_shapes(example, trial))]

        expected = [_outputs_of(model, module, trial) for trial in trials]
        _export(model, example, list(expected[0]), path)
    _check(path, trials, expected)


@contextmanager
def _ready_to_run(model: Any) -> Iterator[torch.nn.Module]:
    """Gives the module in evaluation mode, and afterwards leaves it as it was."""
    if isinstance(model, ExportedProgram):
        _refuse_training_program(model)
        yield model.module()
        return
    training = [module for module in model.modules() if module.training]
    if training:
        warnings.warn(
            "the model is in training mode, where dropout and batch normalization act differently; it is converted as "
            "after model.eval()",
            stacklevel=1,
        )
    try:
        yield model.eval()
    finally:
        for module in training:
            module.training = True


def _refuse_training_program(program: ExportedProgram) -> None:
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema is None or not any(word in schema.name for word in ("dropout", "batch_norm")):
            continue
        arguments = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False))
        if arguments.get("train") or arguments.get("training"):
            raise ExportError(f"'{node.name}' was exported in training mode; call model.eval() and export it again")


def _example_of_program(program: ExportedProgram) -> Inputs:
    if program.example_inputs is None:
        raise ExportError("the exported program holds no example inputs; export it again with torch.export.export()")
    values = zip(program.graph_signature.user_inputs, pytree.tree_leaves(program.example_inputs), strict=True)
    return {str(name): value for name, value in values if isinstance(value, torch.Tensor)}


def _parameters(module: torch.nn.Module) -> list[inspect.Parameter]:
    return [
        parameter
        for parameter in inspect.signature(module.forward).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _positional_names(module: torch.nn.Module, count: int) -> list[str]:
    """Of the first arguments of forward(). Those that only *args takes are numbered."""
    names = [parameter.name for parameter in _parameters(module)][:count]
    return names + [f"input_{index}" for index in range(len(names), count)]


def _named(module: torch.nn.Module, example: Any) -> Inputs:
    if not isinstance(example, Mapping):
        values = example if isinstance(example, tuple | list) else [example]
        example = dict(zip(_positional_names(module, len(values)), values, strict=True))
    if not all(map(is_array, example.values())):
        raise UsageError("example_inputs are tensors; for anything else, give what torch.export.export() returns")
    return _as_module_takes({name: torch.as_tensor(value) for name, value in example.items()}, module)


def _input_names(module: torch.nn.Module, items: Sequence[Any]) -> list[str]:
    """The parameters of forward() that a sample names, or else those that need a value."""
    parameters = _parameters(module)
    first = items[0] if items else None
    named = first[0] if isinstance(first, tuple | list) else first
    if isinstance(named, Mapping):
        names = [each.name for each in parameters if each.name in named and each.name not in LABEL_KEYS]
        if names:
            return names
    required = [each.name for each in parameters if each.default is each.empty]
    return required or [parameters[0].name if parameters else "input_0"]


def _first_sample(item: Any, names: Sequence[str], has_batch_axis: bool) -> Inputs | None:
    """Gives nothing for a file or a picture, which only omforge turns into an input."""
    if is_path(item) or (isinstance(item, tuple | list) and is_path(item[0])):
        return None
    inputs = split_item(item, names)[0]
    if not all(map(is_array, inputs.values())):
        return None
    tensors = {name: torch.tensor(to_numpy(value)) for name, value in inputs.items()}
    return {
        name: (value[:1] if value.ndim else value) if has_batch_axis else value[None] for name, value in tensors.items()
    }


def _as_module_takes(inputs: Inputs, module: torch.nn.Module) -> Inputs:
    weights = next((weights for weights in module.parameters() if weights.is_floating_point()), torch.empty(0))
    return {name: value.to(weights if value.is_floating_point() else weights.device) for name, value in inputs.items()}


def _have_same_shapes(example: Inputs, trial: Inputs) -> bool:
    return all(trial[name].shape == value.shape for name, value in example.items())


def _like(example: Inputs, trial: Inputs) -> Inputs:
    return {name: trial[name].to(value) for name, value in example.items()}


def _arguments(model: Any, inputs: Inputs) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """How the model takes these inputs: by position if they are its first parameters, and else by keyword."""
    if isinstance(model, ExportedProgram):
        values = iter(inputs.values())
        arguments, keywords = pytree.tree_map_only(torch.Tensor, lambda _: next(values), model.example_inputs)
        return arguments, keywords
    are_in_order = list(inputs) == _positional_names(model, len(inputs))
    return (tuple(inputs.values()), {}) if are_in_order else ((), inputs)


def _outputs_of(model: Any, module: torch.nn.Module, inputs: Inputs) -> dict[str, Any]:
    """By the names that they get in the container."""
    # A module may change its input in place.
    arguments, keywords = _arguments(model, {name: value.clone() for name, value in inputs.items()})
    try:
        result = module(*arguments, **keywords)
    except Exception as error:
        shapes = ", ".join(f"{name} {list(value.shape)}" for name, value in inputs.items())
        raise ExportError(f"the model fails on {shapes}; give example_inputs that it takes: {error}") from error
    return {name: to_numpy(tensor) for name, tensor in _named_tensors(result)}


def _named_tensors(result: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """In the exporter's order, with names such as "output", "output_1" for a tuple's, or "logits" for a dict's."""
    if isinstance(result, torch.Tensor):
        yield name or "output", result
    elif isinstance(result, Mapping):
        for key, value in result.items():
            yield from _named_tensors(value, f"{name}_{key}" if name else str(key))
    else:
        tensors = [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        for index, tensor in enumerate(tensors):
            yield f"{name or 'output'}_{index}", tensor


def _export(model: Any, example: Inputs, output_names: list[str], path: Path) -> None:
    arguments, keywords = ((), {}) if isinstance(model, ExportedProgram) else _arguments(model, example)
    try:
        torch.onnx.export(
            model,
            arguments,
            path,
            kwargs=keywords,
            input_names=list(example),
            output_names=output_names,
            dynamo=True,
            external_data=True,
            verbose=False,
        )
    except ImportError as error:
        raise ExportError(f"PyTorch's exporter needs {error.name}; pip install 'omforge[torch]'") from error
    except torch.onnx.OnnxExporterError as error:
        raise ExportError(f"PyTorch cannot export the model: {error}") from error


def _check(path: Path, trials: Sequence[Inputs], expected: Sequence[Mapping[str, Any]]) -> None:
    """Runs the export as omforge imports it, which is the reference of every later figure."""
    data, outputs = path.parent / "torch-inputs", path.parent / "torch-outputs"
    for folder, samples in ((data, trials), (outputs, expected)):
        folder.mkdir()
        for index, arrays in enumerate(samples):
            save_arrays(folder / f"{index}.npz", arrays)
    container = path.parent / "float.omf"
    shapes = {name: list(value.shape) for name, value in trials[0].items() if value.ndim > 0}
    perform("convert", {"model": path, "output": container, "input_shape": shapes, "no_compress": True}, quiet=True)
    flags = {"model": path, "file": container, "data": data, "expected": outputs, "min_cosine": LEAST_COSINE}
    [gate] = json.loads(perform("compare", flags, quiet=True).json)["gates"]
    container.unlink()
    if not gate["passed"]:
        raise ExportError(f"the export does not compute what the model does in PyTorch: {gate['verdict']}")
