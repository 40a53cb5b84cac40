"""Estimated cycles on Arm cores, beside ONNX Runtime and LiteRT. Each cell is ours over the peer's, so below 1 we win.

A folder of the suite with a model.onnx is compared with ONNX Runtime, and one with a model.tflite with LiteRT.
arm_cycles.py says how the estimate is made. No device is used.
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np

from arm_cycles import CORES, estimate
from harness import OMFORGE, Model, execute, heading, row, suite_parser

Pair = tuple[Path, Path]  # Our container, and the peer's file.


def onnx_pair(model: Model, in_float: bool) -> Pair:
    if in_float:
        ours, theirs = model.convert("float")[0], Path(shutil.copy(model.onnx, model.scratch))
    else:
        ours, theirs = model.to_int8("--calib-method=minmax")[0], model.peer_to_int8("MinMax")[0]
    np.savez(f"{theirs}.npz", **next(model.samples("calib")))  # type: ignore[arg-type]
    return ours, theirs


def tflite_pair(model: Model) -> Pair:
    """Both run the same file, in whatever precision it has."""
    ours, theirs = model.scratch / "imported.omf", model.folder / "model.tflite"
    execute(OMFORGE, "convert", theirs, "-o", ours)
    return ours, theirs


def print_table(title: str, pairs: dict[str, Pair], cores: list[str]) -> None:
    if not pairs:
        return
    columns = []
    for core in cores:
        costs = estimate(CORES[core], [file for pair in pairs.values() for file in pair])
        columns.append([ours.cycles / theirs.cycles for ours, theirs in zip(costs[::2], costs[1::2], strict=True)])
    heading(title, *cores)
    for name, ratios in zip(pairs, zip(*columns, strict=True), strict=True):
        row(name, *(f"{ratio:.2f}" for ratio in ratios))
    row("Geometric mean", *(f"{statistics.geometric_mean(column):.2f}" for column in columns))


def compare(args: argparse.Namespace, scratch: Path) -> None:
    onnx, tflite = {}, {}
    for name in args.models or sorted(folder.name for folder in args.suite.iterdir() if folder.is_dir()):
        model = Model(args.suite / name, scratch / name)
        model.scratch.mkdir()
        if model.onnx.exists():
            onnx[name] = onnx_pair(model, args.float)
        if (model.folder / "model.tflite").exists():
            tflite[name] = tflite_pair(model)
    print_table(f"{'Float' if args.float else 'INT8'} / ONNX Runtime", onnx, args.cores)
    print_table("Same file / LiteRT", tflite, args.cores)


def main() -> None:
    parser = suite_parser(__doc__)
    parser.add_argument("--float", action="store_true", help="leave the ONNX models unquantized")
    parser.add_argument("--cores", nargs="+", choices=CORES, default=list(CORES))
    with tempfile.TemporaryDirectory() as scratch:
        compare(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
