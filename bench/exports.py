"""INT8 exports in other runtimes: their accuracy beside the container's, their size, and the layers on integers."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from accuracy import cosine
from export_runners import INTEGER_LAYERS, RUNNERS, Outputs, run_container
from harness import OMFORGE, Model, execute, heading, models, peer_session, row, suite_parser

SAMPLES = 32


@dataclass(frozen=True)
class Cells:
    """One model's row in each table."""

    cosines: list[str]
    sizes: list[str]
    integer_layers: list[str]


def worst_mean_cosine(actual: Outputs, expected: Outputs) -> str:
    per_sample = [[cosine(a, b) for a, b in zip(*pair, strict=True)] for pair in zip(actual, expected, strict=True)]
    return f"{np.mean(per_sample, axis=0).min():.4f}"


def measure(model: Model, flags: list[str]) -> Cells:
    container, report_file = model.scratch / "int8.omf", model.scratch / "int8.json"
    if not container.exists():
        model.to_int8("--soc=npu310", *flags)
    layers = [entry for entry in json.loads(report_file.read_text())["operations"] if "weights" in entry]
    int8_layers = sum(entry["precision"] == "int8" for entry in layers)
    samples = list(islice(model.samples("eval"), SAMPLES))
    session = peer_session(model.onnx, threads=1)
    expected = [session.run(None, sample) for sample in samples]

    def share_of_source(path: Path) -> str:
        return f"{path.stat().st_size / model.onnx.stat().st_size:.0%}"

    cells = Cells(
        cosines=[worst_mean_cosine(run_container(container, samples), expected)],
        sizes=[f"{model.onnx.stat().st_size / 1e6:.2f} MB", share_of_source(container)],
        integer_layers=[f"{int8_layers} of {len(layers)}"],
    )
    for name, run in RUNNERS.items():
        path = model.scratch / f"model.{name}"
        try:
            execute(OMFORGE, "export", container, "--format", name, "-o", path)
            found = worst_mean_cosine(run(path, samples), expected), share_of_source(path), INTEGER_LAYERS[name](path)
        except (RuntimeError, subprocess.SubprocessError) as error:
            print(str(error)[:300], file=sys.stderr)
            found = "refused" if isinstance(error, RuntimeError) else "fails", "", 0
        cells.cosines.append(found[0])
        cells.sizes.append(found[1])
        cells.integer_layers.append(f"{found[2] / max(int8_layers, 1):.0%}")
    return cells


def main() -> None:
    parser = suite_parser(__doc__)
    parser.add_argument("--keep", type=Path, help="keep the containers in this folder, and use those that are there")
    parser.add_argument("--flag", action="append", default=[], help="for convert, as in --flag=--for-export=ms")
    args = parser.parse_args()
    results = {}
    for model in models(args):
        scratch = args.keep / model.folder.name if args.keep else model.scratch
        scratch.mkdir(parents=True, exist_ok=True)
        results[model.folder.name] = measure(Model(model.folder, scratch), args.flag)

    heading("Cosine", "Container", *RUNNERS)
    for name, cells in results.items():
        row(name, *cells.cosines)
    heading("Size", "ONNX", "Container", *RUNNERS)
    for name, cells in results.items():
        row(name, *cells.sizes)
    heading("On integers", "INT8 layers", *RUNNERS)
    for name, cells in results.items():
        row(name, *cells.integer_layers)


if __name__ == "__main__":
    main()
