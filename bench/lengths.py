"""One INT8 container of a text model at several lengths, beside ONNX Runtime's dynamic INT8, on one thread.

The model's inputs are [batch_size, sequence_length], and its samples are padded, with an attention_mask.
"""

from __future__ import annotations

import statistics
from pathlib import Path

import numpy as np
from onnxruntime.quantization import quantize_dynamic

from harness import OMFORGE, Model, bench, execute, heading, models, peer_ms, row, suite_parser

LENGTHS = (8, 32, 128, 256)
SAMPLES, RUNS, ROUNDS = 32, 30, 3


def convert(model: Model) -> Path:
    calib, container = model.scratch / "calib", model.scratch / "ranged.omf"
    calib.mkdir()
    for number, sample in enumerate(list(model.samples("calib"))[:SAMPLES]):
        length = sample["attention_mask"].sum()
        np.savez(calib / f"{number}.npz", allow_pickle=False, **{name: ids[:, :length] for name, ids in sample.items()})
    dimensions = ["--dim=batch_size=1", f"--dim=sequence_length=1..{max(LENGTHS)}"]
    execute(OMFORGE, "convert", model.onnx, "-o", container, *dimensions, "--quant=int8", "--calib", calib)
    return container


def main() -> None:
    heading("Model", "Tokens", "ms", "ONNX Runtime ms", "Ratio")
    for model in models(suite_parser(__doc__).parse_args()):
        container, peer = convert(model), model.scratch / "peer.onnx"
        quantize_dynamic(model.onnx, peer, op_types_to_quantize=["MatMul", "Gemm"])
        first = next(model.samples("eval"))
        for length in LENGTHS:
            sample = {
                name: np.resize(ids[:, : first["attention_mask"].sum()], (1, length)) for name, ids in first.items()
            }
            flags = (f"--dim=sequence_length={length}", "--runs", RUNS)
            # The two take turns, so that drift in the machine's speed hits both.
            rounds = [
                (bench(container, *flags)["latency_ms"]["p50"], peer_ms(peer, sample, RUNS)) for _ in range(ROUNDS)
            ]
            ours, theirs = (statistics.median(column) for column in zip(*rounds, strict=True))
            row(model.folder.name, length, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
