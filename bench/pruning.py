"""Top-1 accuracy of ImageNet classifiers against the share of their compute that --prune removes."""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import OMFORGE, heading, row

IMAGENET = [
    "--resize=center-crop:256",
    "--mean=123.675,116.28,103.53",
    "--std=58.395,57.12,57.375",
]


def prune(model: Path, share: float, args: argparse.Namespace) -> Any:
    """Gives the report of the conversion."""
    with tempfile.TemporaryDirectory() as scratch:
        container, report = Path(scratch, "pruned.omf"), Path(scratch, "report.json")
        samples = [f"--calib={args.calib}", f"--eval={args.eval}", f"--labels={args.labels}"]
        products = [f"--output={container}", f"--report={report}", "--no-compress"]
        command = [OMFORGE, "convert", str(model), f"--prune={share}", f"--threads={args.threads}"]
        subprocess.run(command + IMAGENET + samples + products, stdout=subprocess.DEVNULL, check=True)
        return json.loads(report.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calib", help="a folder of photos to fit to")
    parser.add_argument("eval", help="a folder of other photos")
    parser.add_argument("labels", help="their classes, as for omforge's --labels")
    parser.add_argument("models", nargs="+", type=Path, help="ONNX files")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 0.25, 0.4])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    heading("Model", "Compute removed", "File / ONNX", "Top-1 before", "Top-1 after", "Same answer", "Cosine")
    for model in args.models:
        for share in args.shares:
            report = prune(model, share, args)
            task = report["task"]
            row(
                model.stem,
                f"{report['pruning']['share']:.1%}",
                f"{report['size']['container_bytes'] / report['size']['model_bytes']:.0%}",
                *(f"{figure:.1%}" for figure in (task["metric"]["before"], task["metric"]["after"], task["agreement"])),
                f"{report['accuracy']['outputs'][0]['cosine_mean']:.4f}",
            )


if __name__ == "__main__":
    main()
