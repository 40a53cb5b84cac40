"""Latency beside ONNX Runtime and OpenVINO. Each cell is our time over the peer's, so below 1 we are faster.

To time the AVX2 path on a newer CPU, set OMFORGE_SIMD=avx2 and ONEDNN_MAX_CPU_ISA=AVX2. ONNX Runtime has no such
switch, so only the columns for OpenVINO are then on equal terms.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import openvino

from harness import Arrays, bench, heading, models, peer_session, row, suite_parser

RUNS, WARM_UP_RUNS, ROUNDS = 20, 3, 3
Peer = Callable[[Path, int], Callable[[Arrays], object]]


def onnx_runtime(path: Path, threads: int) -> Callable[[Arrays], object]:
    session = peer_session(path, threads)
    return lambda sample: session.run(None, sample)


def open_vino(path: Path, threads: int) -> Callable[[Arrays], object]:
    # Left alone, it would run float models in bfloat16.
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
    return lambda sample: request.infer(sample, share_inputs=True, share_outputs=True)


def peer_ms(peer: Peer, path: Path, sample: Arrays, threads: int) -> float:
    infer = peer(path, threads)
    times = []
    for _ in range(WARM_UP_RUNS + RUNS):
        start = time.perf_counter()
        infer(sample)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[WARM_UP_RUNS:])


def our_ms(container: Path, threads: int) -> float:
    return float(bench(container, "--runs", RUNS, "--threads", threads)["latency_ms"]["p50"])


def ratio(container: Path, peer: Peer, paths: list[Path], sample: Arrays, threads: int) -> float:
    """Against the fastest of the peer's files. The two take turns, so that drift in the machine's speed hits both."""
    return statistics.median(
        our_ms(container, threads) / min(peer_ms(peer, path, sample, threads) for path in paths) for _ in range(ROUNDS)
    )


def main() -> None:
    table = []
    heading(
        "Model", "INT8 ms", "Float ms", "INT8 / ORT", "2 threads", "Float / ORT", "INT8 / OpenVINO", "Float / OpenVINO"
    )
    for model in models(suite_parser(__doc__).parse_args()):
        sample = next(model.samples("eval"))
        int8, in_float = model.to_int8("--calib-method=minmax")[0], model.convert("float")[0]
        both = [model.onnx, model.peer_to_int8("MinMax")[0]]
        table.append(
            [
                ratio(int8, onnx_runtime, both, sample, 1),
                ratio(int8, onnx_runtime, both, sample, 2),
                ratio(in_float, onnx_runtime, [model.onnx], sample, 1),
                ratio(int8, open_vino, both, sample, 1),
                ratio(in_float, open_vino, [model.onnx], sample, 1),
            ]
        )
        times = (f"{our_ms(container, 1):.3g}" for container in (int8, in_float))
        row(model.folder.name, *times, *(f"{value:.2f}" for value in table[-1]))
    row("Geometric mean", "", "", *(f"{statistics.geometric_mean(column):.2f}" for column in zip(*table, strict=True)))


if __name__ == "__main__":
    main()
