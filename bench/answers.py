"""Reads outputs as answers, and measures how far two models' answers agree, as docs/tasks.md defines it.

It shares no code with omforge, so that it can judge omforge and its peers alike.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Results = Sequence[Sequence[Array]]  # Per sample, per output.
STRIDES = (8, 16, 32)


def same_class(actual: Results, expected: Results) -> float:
    return float(np.mean([a[0].argmax() == e[0].argmax() for a, e in zip(actual, expected, strict=True)]))


def mask_iou(actual: Results, expected: Results) -> float:
    masks = [(a[0] > 0.5, e[0] > 0.5) for a, e in zip(actual, expected, strict=True)]
    return float(np.mean([(a & e).sum() / (a | e).sum() if (a | e).any() else 1 for a, e in masks]))


def edit_distance(a: list[int], b: list[int]) -> int:
    above = list(range(len(b) + 1))
    for done, letter in enumerate(a, 1):
        row = [done]
        for column, other in enumerate(b):
            row.append(min(above[column] + (letter != other), above[column + 1] + 1, row[-1] + 1))
        above = row
    return above[-1]


def same_text(actual: Results, expected: Results) -> float:
    def read(outputs: Sequence[Array]) -> list[int]:
        return [letter for letter, _ in groupby(outputs[0][0].argmax(-1)) if letter != 0]

    pairs = [(read(a), read(e)) for a, e in zip(actual, expected, strict=True)]
    return 1 - sum(edit_distance(a, e) for a, e in pairs) / sum(max(len(a), len(e)) for a, e in pairs)


# A box is a row of x1, y1, x2, y2, score and class.


def overlaps(a: Array, b: Array) -> Array:
    """The IoU of each box of `a` with each of `b`, or 0 where their classes differ."""
    sides = np.minimum(a[:, None, 2:4], b[:, 2:4]) - np.maximum(a[:, None, :2], b[:, :2])
    common = sides.clip(0).prod(-1)
    union = (a[:, None, 2:4] - a[:, None, :2]).prod(-1) + (b[:, 2:4] - b[:, :2]).prod(-1) - common
    return np.where(a[:, None, 5] == b[:, 5], common / union, 0)


def best_boxes(centres: Array, sizes: Array, scores: Array, least_score: float, most_iou: float) -> Array:
    """`scores` has a column per class."""
    boxes = np.column_stack([centres - sizes / 2, centres + sizes / 2, scores.max(1), scores.argmax(1)])
    boxes = boxes[boxes[:, 4] > least_score]
    kept = boxes[:0]
    for box in boxes[np.argsort(-boxes[:, 4]), None]:
        if not (overlaps(box, kept) > most_iou).any():
            kept = np.vstack([kept, box])
    return kept


def cells(count: int) -> Array:
    """The x and y of each cell of a square map."""
    return np.column_stack(np.divmod(np.arange(count), round(count**0.5))[::-1])


def pyramid(count: int) -> tuple[Array, Array]:
    """The cell and the stride of each row, for square maps at STRIDES."""
    maps = [cells(count * share // 21) for share in (16, 4, 1)]
    return np.vstack(maps), np.repeat(STRIDES, list(map(len, maps)))[:, None]


def yolox_boxes(outputs: Sequence[Array]) -> Array:
    rows = outputs[0][0]
    cell, stride = pyramid(len(rows))
    return best_boxes(
        (cell + rows[:, :2]) * stride, np.exp(rows[:, 2:4]) * stride, rows[:, 4:5] * rows[:, 5:], 0.25, 0.45
    )


def yunet_boxes(outputs: Sequence[Array]) -> Array:
    face, objectness, box = (np.hstack(outputs[first : first + len(STRIDES)])[0] for first in (0, 3, 6))
    cell, stride = pyramid(len(box))
    return best_boxes((cell + box[:, :2]) * stride, np.exp(box[:, 2:]) * stride, np.sqrt(face * objectness), 0.6, 0.3)


def fastestdet_boxes(outputs: Sequence[Array]) -> Array:
    side = outputs[0].shape[-1]
    rows = outputs[0].reshape(-1, side * side).T
    centres, sizes = (cells(len(rows)) + np.tanh(rows[:, 1:3])) / side, 1 / (1 + np.exp(-rows[:, 3:5]))
    return best_boxes(centres, sizes, rows[:, :1] ** 0.6 * rows[:, 5:] ** 0.4, 0.65, 0.45)


def box_f1(decode: Callable[[Sequence[Array]], Array], actual: Results, expected: Results) -> float:
    matches, boxes = [], 0
    for a, e in zip(actual, expected, strict=True):
        iou = overlaps(decode(a), decode(e))
        boxes += sum(iou.shape)
        while iou.any():
            row, column = np.unravel_index(iou.argmax(), iou.shape)
            matches.append(iou[row, column])
            iou[row] = iou[:, column] = 0
    return float(np.mean([2 * sum(iou >= least for iou in matches) / boxes for least in np.linspace(0.5, 0.95, 10)]))


AGREEMENTS: dict[str, Callable[[Results, Results], float]] = {
    "classify": same_class,
    "segment": mask_iou,
    "text": same_text,
    "yolox": partial(box_f1, yolox_boxes),
    "yunet": partial(box_f1, yunet_boxes),
    "fastestdet": partial(box_f1, fastestdet_boxes),
}
