"""The convolution kernels as a share of one core's measured peak, and the memory of a run."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

from harness import HERE, bench, execute, heading, models, row, suite_parser

KERNELS = {"Conv2d int8": "int8", "Conv2d depthwise int8": "int8", "Conv2d": "float", "Conv2d depthwise": "float"}


def measure_peak() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        execute("c++", "-std=c++17", "-O2", "-march=native", HERE / "peak.cpp", "-o", program)
        return json.loads(execute(program).output)


def gmacs(profile: Any, kernel: str) -> float:
    operations = [operation for operation in profile["operations"] if operation["op"] == kernel]
    milliseconds = sum(operation["time_ms"]["p50"] for operation in operations)
    return float(sum(operation["multiply_accumulates"] for operation in operations) / 1e6 / (milliseconds or 1))


def main() -> None:
    args = suite_parser(__doc__).parse_args()
    peak = measure_peak()
    print(f"Peak of one core: {peak['int8']:.0f} GMAC/s in INT8, {peak['float']:.0f} in float.")
    heading("Model", *KERNELS, "INT8 process, MB", "Arena / most alive")
    for model in models(args):
        int8, report, _ = model.to_int8()
        profiles = {"int8": bench(int8, "--profile"), "float": bench(model.convert("float")[0], "--profile")}
        shares = (gmacs(profiles[precision], kernel) / peak[precision] for kernel, precision in KERNELS.items())
        row(
            model.folder.name,
            *(f"{share:.0%}" if share else "" for share in shares),
            f"{profiles['int8']['peak_memory_bytes'] / 1e6:.1f}",
            f"{report['memory']['arena_bytes'] / report['memory']['peak_live_bytes']:.2f}",
        )


if __name__ == "__main__":
    main()
