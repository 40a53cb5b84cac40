"""Writes samples to a folder as they come. The stages then read them as often as they need, in flat memory."""

import csv
import os
import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from omforge.errors import InputError
from omforge.flags import is_path
from omforge.items import is_array, is_instance_of, split_item, to_numpy


class Spool:
    """`ranks` has each of the model's inputs, with its number of axes if that is known."""

    def __init__(self, folder: Path, ranks: Mapping[str, int | None]) -> None:
        self.folder = folder
        self._ranks = ranks
        self._names: list[str] = []
        self._labelled: dict[str, Path] = {}  # Where each sample's label is kept.
        self._listed: list[str] = []  # The samples that are files already.
        (folder / "samples").mkdir(parents=True)

    def write(self, items: Iterator[Any], labels: Iterator[Any] | None, keep_labels: bool) -> Path:
        """Gives the path to read the samples from. `labels` has one per sample, in place of the items' own."""
        for item in items:
            inputs, own_label = self._split(item)
            if labels is not None:
                for sample in self._samples_in(inputs):
                    self._add(sample, _next_label(labels))
            elif keep_labels and own_label is not None:
                self._add_labelled(inputs, own_label)
            else:
                self._add(inputs, None)
        if not self._names:
            raise InputError("there are no samples; a generator is empty once it has been read")
        if labels is not None and next(labels, None) is not None:
            raise InputError(f"there are more labels than the {len(self._names)} samples")
        return self._finish()

    @property
    def has_labels(self) -> bool:
        return bool(self._labelled)

    def label_of(self, name: str) -> Any:
        """Without labels, a sample's name stands for its label."""
        if not self._labelled:
            return name
        return pickle.loads(self._labelled[self._key_of(name)].read_bytes())

    def write_label_list(self) -> Path | None:
        """Gives nothing for labels that no list can hold, such as masks."""
        path = self.folder / "labels.tsv"
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            writer = csv.writer(file, delimiter="\t")
            for name, stored in self._labelled.items():
                fields = _fields_of(pickle.loads(stored.read_bytes()))
                if fields is None:
                    return None
                writer.writerow([name, *fields])
        return path

    def _key_of(self, name: str) -> str:
        """Reports add [n] for one of several samples in a file, and leave out the folder that listed files share."""
        file = re.sub(r"\[\d+]$", "", name)
        return str(self._shared_folder / file) if self._listed else file

    @cached_property
    def _shared_folder(self) -> Path:
        return Path(os.path.commonpath([Path(name).parent for name in self._listed]))

    def _split(self, item: Any) -> tuple[dict[str, Any], Any]:
        has_file_first = isinstance(item, tuple | list) and len(item) == 2 and is_path(item[0])
        if is_path(item) or has_file_first:
            return split_item(item, ["file"])
        inputs, label = split_item(item, list(self._ranks))
        return {name: value if _is_picture(value) else to_numpy(value) for name, value in inputs.items()}, label

    def _is_batch(self, inputs: Mapping[str, Any]) -> bool:
        return all(is_array(value) and 0 < value.ndim == self._ranks[name] for name, value in inputs.items())

    def _samples_in(self, inputs: dict[str, Any]) -> list[dict[str, Any]]:
        if not self._is_batch(inputs):
            return [inputs]
        rows = {len(value) for value in inputs.values()}
        if len(rows) > 1:
            raise InputError("the arrays of a labelled batch must have the same length")
        return [{name: value[row : row + 1] for name, value in inputs.items()} for row in range(rows.pop())]

    def _add_labelled(self, inputs: dict[str, Any], label: Any) -> None:
        samples = self._samples_in(inputs)
        is_one_per_row = self._is_batch(inputs) and (isinstance(label, tuple | list) or getattr(label, "ndim", 0) > 0)
        labels = label if is_one_per_row else [label]
        if len(labels) != len(samples):
            raise InputError(f"a batch of {len(samples)} samples has {len(labels)} label(s); labels=None ignores them")
        for sample, own_label in zip(samples, labels, strict=True):
            self._add(sample, own_label)

    def _add(self, inputs: dict[str, Any], label: Any) -> None:
        stem = f"{len(self._names):06}"
        first = next(iter(inputs.values()))
        if is_path(first):
            name = os.path.abspath(first)  # noqa: PTH100, since links must stay as they are
            self._listed.append(name)
        elif _is_picture(first) and len(inputs) == 1:
            name = f"{stem}.png"
            picture = first.convert("RGB") if first.mode in ("CMYK", "YCbCr") else first  # PNG has neither.
            picture.save(self.folder / "samples" / name, compress_level=1)
        else:
            name = f"{stem}.npz"
            save_arrays(self.folder / "samples" / name, inputs)
        self._names.append(name)
        if label is not None:
            self._labelled[name] = self.folder / f"{stem}.label"
            self._labelled[name].write_bytes(
                pickle.dumps(to_numpy(label)[()] if is_instance_of(label, "torch", "Tensor") else label)
            )

    def _finish(self) -> Path:
        if 0 < len(self._labelled) < len(set(self._names)):
            raise InputError(f"only {len(self._labelled)} of {len(self._names)} samples have a label")
        if not self._listed:
            return self.folder / "samples"
        if len(self._listed) < len(self._names):
            raise InputError("the samples are partly paths and partly arrays; give one kind")
        path = self.folder / "samples.txt"
        path.write_bytes(b"".join(os.fsencode(name) + b"\n" for name in self._listed))
        return path


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """As numpy.savez(), which cannot save an array that is named like one of its parameters."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, to_numpy(value))


def _is_picture(value: object) -> bool:
    return is_instance_of(value, "PIL.Image", "Image")


def _next_label(labels: Iterator[Any]) -> Any:
    label = next(labels, None)
    if label is None:
        raise InputError("there are fewer labels than samples")
    return label


def _fields_of(label: Any) -> list[Any] | None:
    """For a class, a text, or a row of numbers."""
    if isinstance(label, str):
        return [label]
    is_row = isinstance(label, tuple | list) and all(np.isscalar(value) for value in label)
    if not is_row and not np.isscalar(label) and getattr(label, "ndim", 2) > 1:
        return None
    # A class or a decision often comes as a float or a boolean.
    return [int(value) if float(value).is_integer() else float(value) for value in np.ravel(label)]
