"""Shows that a batch's time grows in step with its jobs, and that its memory does not."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from harness import HERE, OMFORGE, execute, heading, row

MODEL = HERE.parent / "samples/fashion/model.onnx"


def main() -> None:
    heading("Jobs", "No cache", "Empty cache", "Rerun", "Largest process")
    for count in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            jobs = Path(folder, "jobs.json")
            defaults = {"model": str(MODEL), "soc": "npu310", "quant": "int8"}
            jobs.write_text(json.dumps({"defaults": defaults, "matrix": {"model-version": list(range(count))}}))
            costs = [execute(OMFORGE, "batch", jobs, *flags) for flags in (["--no-cache"], [], [])]
        row(count, *(f"{cost.seconds:.1f} s" for cost in costs), f"{max(cost.peak_mb for cost in costs):.0f} MB")


if __name__ == "__main__":
    main()
