"""Reads what people hold samples in: an array, a dict, a list, a dataset, a DataLoader or a generator."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omforge.errors import InputError

Array = NDArray[Any]
LABEL_KEYS = ("label", "labels", "target")


def is_instance_of(value: object, module: str, name: str) -> bool:
    """As isinstance(), without importing the module: if it is not loaded, nothing can be of its classes."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def to_numpy(value: Any) -> Array:
    if is_instance_of(value, "torch", "Tensor"):
        value = value.detach().cpu()
        if value.dtype == sys.modules["torch"].bfloat16:  # NumPy has no such type.
            value = value.float()
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "fiub":
        raise InputError(f"a sample must be an array of numbers, not {type(value).__name__} of {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def items_of(samples: Any) -> Iterator[Any]:
    """Each item is one sample or a batch, perhaps with labels."""
    if is_array(samples) or isinstance(samples, Mapping):
        return iter([samples])
    if isinstance(samples, Iterable):
        return iter(samples)
    if hasattr(samples, "__getitem__") and hasattr(samples, "__len__"):
        return (samples[index] for index in range(len(samples)))
    raise InputError(f"samples are a path, an array, a dict, or something that yields those, not {samples!r:.60}")


def split_item(item: Any, names: Sequence[str]) -> tuple[dict[str, Any], Any]:
    """The value of each input, and the label or None."""
    if isinstance(item, Mapping):
        label_key = next((key for key in LABEL_KEYS if key in item and key not in names), None)
        values = {key: value for key, value in item.items() if key != label_key}
        return _by_name(values, names), None if label_key is None else item[label_key]
    parts = list(item) if isinstance(item, tuple | list) else [item]
    if len(parts) == 2 and isinstance(parts[0], Mapping | tuple | list):
        return split_item(parts[0], names)[0], parts[1]
    if len(parts) - len(names) not in (0, 1):
        raise InputError(
            f"a sample has {len(parts)} parts; give one array for each input ({', '.join(names)}), then perhaps a label"
        )
    return dict(zip(names, parts, strict=False)), parts[-1] if len(parts) > len(names) else None


def _by_name(values: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    if len(values) == len(names) == 1:
        return {names[0]: next(iter(values.values()))}
    for name in names:
        if name not in values:
            raise InputError(f"a sample has nothing for the input '{name}', only: {', '.join(map(str, values))}")
    return {name: values[name] for name in names}
