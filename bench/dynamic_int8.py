"""Transformers in INT8 beside ONNX Runtime's dynamic INT8, on one thread. Below 1 we are faster."""

from __future__ import annotations

import logging
import statistics
from pathlib import Path

import numpy as np
from onnxruntime.quantization import quantize_dynamic

from harness import OMFORGE, Arrays, Model, bench, execute, heading, models, peer_ms, peer_session, row, suite_parser

RUNS, ROUNDS = 20, 3


def peer_results(path: Path, samples: list[Arrays]) -> list[Arrays]:
    session = peer_session(path, 1)
    names = [port.name for port in session.get_outputs()]
    return [dict(zip(names, session.run(None, sample), strict=True)) for sample in samples]


def our_results(model: Model, container: Path) -> list[Arrays]:
    execute(OMFORGE, "run", container, "--data", model.folder / "eval", "--output-dir", model.scratch / "out")
    return [dict(np.load(file)) for file in sorted((model.scratch / "out").glob("*.npz"))]


def worst_cosine(results: list[Arrays], expected: list[Arrays]) -> float:
    """Each output is taken over all samples at once, so that one of two logits counts as much as a hidden state."""

    def cosine(name: str) -> float:
        a, b = (np.concatenate([each[name].ravel() for each in side]).astype(float) for side in (results, expected))
        return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))

    return min(map(cosine, expected[0]))


def our_ms(container: Path) -> float:
    return float(bench(container, "--runs", RUNS, "--threads", 1)["latency_ms"]["p50"])


def main() -> None:
    logging.disable(logging.WARNING)  # The peer's advice, once for every model.
    ratios = []
    heading("Model", "In INT8", "Cosine", "ONNX Runtime's", "ms", "ONNX Runtime's", "Ratio")
    for model in models(suite_parser(__doc__).parse_args()):
        container, report, _ = model.to_int8()
        peer = model.scratch / "peer.onnx"
        # Its integer convolution is slower than its float one.
        quantize_dynamic(model.onnx, peer, op_types_to_quantize=["MatMul", "Gemm"])
        samples = list(model.samples("eval"))
        expected = peer_results(model.onnx, samples)
        cosines = [worst_cosine(got, expected) for got in (our_results(model, container), peer_results(peer, samples))]
        # The two take turns, so that drift in the machine's speed hits both.
        rounds = [(our_ms(container), peer_ms(peer, samples[0], RUNS)) for _ in range(ROUNDS)]
        ratios.append(statistics.median(ours / theirs for ours, theirs in rounds))
        row(
            model.folder.name,
            f"{report['compute']['int8_share']:.0%}",
            *(f"{cosine:.4f}" for cosine in cosines),
            *(f"{statistics.median(times):.3g}" for times in zip(*rounds, strict=True)),
            f"{ratios[-1]:.2f}",
        )
    row("Geometric mean", *[""] * 5, f"{statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
