"""Turns keyword arguments into the values that would be typed."""

import os
from collections.abc import Mapping
from numbers import Number
from typing import Any, TypeGuard

import numpy as np

from omforge.errors import UsageError

AnyPath = str | os.PathLike[str]
Settings = dict[str, list[bytes]]


def is_path(value: object) -> TypeGuard[AnyPath]:
    return isinstance(value, str | os.PathLike)


def settings_of(flags: Mapping[str, Any]) -> Settings:
    return {name.replace("_", "-"): values_of(name, value) for name, value in flags.items()}


def values_of(name: str, value: Any) -> list[bytes]:
    """One for each time that the flag would be given."""
    if value is None or (isinstance(value, Mapping) and not value):
        return []  # The flag still counts as given, so a config does not set it.
    if isinstance(value, Mapping):
        if name == "input_shape":
            return [b";".join(os.fsencode(f"{key}:") + _word_of(name, shape) for key, shape in value.items())]
        return [os.fsencode(f"{key}=") + _word_of(name, item) for key, item in value.items()]
    if isinstance(value, list | tuple) and not _is_numbers(value):
        return [word for item in value for word in values_of(name, item)]
    return [_word_of(name, value)]


def _is_numbers(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_sequence and len(value) > 0 and all(isinstance(item, Number) for item in value)


def _word_of(name: str, value: Any) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if _is_numbers(value):
        return b",".join(_word_of(name, number) for number in value)
    if isinstance(value, Number):
        return str(value).encode()
    if not is_path(value) or "\0" in os.fspath(value):
        raise UsageError(f"{name} takes text, a path, a number, True, False or a list of those, not {value!r:.60}")
    return os.fsencode(value)
