"""INT8 exports in other runtimes: the worst output's mean cosine against FP32, beside that of the container."""

from __future__ import annotations

import subprocess
import sys
from itertools import islice

from accuracy import run_ours, score
from export_runners import RUNNERS, optimized_operators
from harness import OMFORGE, execute, heading, models, peer_session, row, suite_parser

SAMPLES = 32


def main() -> None:
    heading("Model", "Container", *RUNNERS, "Integer layers in ONNX Runtime")
    for model in models(suite_parser(__doc__).parse_args()):
        samples = list(islice(model.samples("eval"), SAMPLES))
        session = peer_session(model.onnx)
        expected = [session.run(None, sample) for sample in samples]
        container, report, _ = model.to_int8("--soc=npu310")
        cells = [f"{score(run_ours(model, container)[:SAMPLES], expected).cosine:.4f}"]
        for name, run in RUNNERS.items():
            try:
                execute(OMFORGE, "export", container, "--format", name, "-o", model.scratch / f"model.{name}")
                cells.append(f"{score(run(model.scratch / f'model.{name}', samples), expected).cosine:.4f}")
            except (RuntimeError, subprocess.CalledProcessError) as error:
                cells.append("refused" if isinstance(error, RuntimeError) else "fails")
                print(str(error)[:300], file=sys.stderr)
        fused = optimized_operators(model.scratch / "model.onnx")
        layers = sum(entry["precision"] == "int8" and "weights" in entry for entry in report["operations"])
        row(model.folder.name, *cells, f"{fused['QLinearConv'] + fused['QGemm']} of {layers}")


if __name__ == "__main__":
    main()
