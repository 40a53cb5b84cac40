"""What the benchmarks share: suites of models, and running omforge and ONNX Runtime."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
OMFORGE = os.environ.get("OMFORGE", str(HERE.parent / "build/bin/omforge"))
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_mb: float


def execute(*command: object) -> Finished:
    """Runs under GNU time, since a direct child would start with this process's memory counted."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return Finished(done.stdout, time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6)


def bench(container: Path, *flags: object) -> Any:
    return json.loads(execute(OMFORGE, "bench", container, "--json", *flags).output)


@dataclass(frozen=True)
class Model:
    folder: Path
    scratch: Path

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"

    def samples(self, split: str) -> Iterator[Arrays]:
        return (dict(np.load(file)) for file in sorted((self.folder / split).glob("*.npz")))

    def convert(self, name: str, *flags: object) -> tuple[Path, Any, Finished]:
        """Gives the container, its report and the cost."""
        inputs = next(self.samples("calib")).items()
        shapes = ";".join(f"{key}:{','.join(map(str, value.shape))}" for key, value in inputs)
        container, report = self.scratch / f"{name}.omf", self.scratch / f"{name}.json"
        cost = execute(
            OMFORGE, "convert", self.onnx, "--input-shape", shapes, "-o", container, "--report", report, *flags
        )
        return container, json.loads(report.read_text()), cost

    def to_int8(self, *flags: object) -> tuple[Path, Any, Finished]:
        return self.convert("int8", "--quant=int8", "--calib", self.folder / "calib", *flags)

    def peer_to_int8(self, method: str, *op_types: str) -> tuple[Path, Finished]:
        target = self.scratch / "peer.onnx"
        script = HERE / "peer_quantize.py"
        return target, execute(sys.executable, script, self.onnx, self.folder / "calib", method, target, *op_types)


def suite_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("suite", type=Path)
    parser.add_argument("models", nargs="*", help="default: all")
    return parser


def models(args: argparse.Namespace) -> Iterator[Model]:
    for name in args.models or sorted(file.parent.name for file in args.suite.glob("*/model.onnx")):
        with tempfile.TemporaryDirectory() as scratch:
            yield Model(args.suite / name, Path(scratch))


def peer_session(model: Path, threads: int = 0, exact: bool = False) -> Any:
    """`exact` turns off the INT8 kernels that saturate on CPUs without VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return onnxruntime.InferenceSession(model, options)


def peer_ms(path: Path, sample: Arrays, runs: int) -> float:
    """ONNX Runtime's median on one thread."""
    warm_up_runs = 3
    session, times = peer_session(path, 1), []
    for _ in range(warm_up_runs + runs):
        start = time.perf_counter()
        session.run(None, sample)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[warm_up_runs:])


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row("---", *["--:"] * (len(titles) - 1))
