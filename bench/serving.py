"""What `omforge serve` adds to a run on loopback, with omforge's own client and with Triton's."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from harness import OMFORGE, Arrays, bench, heading, row

RUNS = 300


@dataclass(frozen=True)
class Server:
    address: str
    pid: int


@contextmanager
def serve(command: Sequence[object]) -> Iterator[Server]:
    with subprocess.Popen([*map(str, command), "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield Server(process.stdout.readline().split("http://")[1].strip(), process.pid)
        finally:
            process.terminate()


def infer(client: Any, model: str, inputs: Arrays) -> Any:
    given = [
        triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in inputs.items()
    ]
    return client.infer(model, given)


def triton_round_trip_ms(server: Server, model: str) -> float:
    client = triton.InferenceServerClient(server.address)
    ports = client.get_model_metadata(model)["inputs"]
    inputs = {port["name"]: np.zeros(port["shape"], triton_to_np_dtype(port["datatype"])) for port in ports}
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        infer(client, model, inputs)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("containers", type=Path, nargs="+")
    heading("Container", "Run, ms", "Added with `bench --device`", "Added with tritonclient")
    for container in parser.parse_args().containers:
        alone = bench(container, "--runs", RUNS, "--backend", "cpu")["latency_ms"]["p50"]
        with serve([OMFORGE, "serve", container, "--backend", "cpu"]) as server:
            ours = bench(container, "--runs", RUNS, "--device", f"http://{server.address}")["round_trip_ms"]["p50"]
            theirs = triton_round_trip_ms(server, container.stem)
        row(container.stem, f"{alone:.2f}", f"{ours - alone:.2f}", f"{theirs - alone:.2f}")


if __name__ == "__main__":
    main()
