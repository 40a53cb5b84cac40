"""Shows that a conversion's time grows in step with the graph, and that its memory does not grow with the samples."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

from harness import Model, heading, row

CHANNELS = 8


def residual_chain(folder: Path, nodes: int, side: int, samples: int) -> Model:
    """Blocks of Conv, BatchNorm, Relu, Conv and Add."""
    random = np.random.default_rng(0)
    ones = numpy_helper.from_array(np.ones(CHANNELS, np.float32), "one")
    zeros = numpy_helper.from_array(np.zeros(CHANNELS, np.float32), "zero")
    steps, constants = [], [ones, zeros]
    for n in range(nodes // 5):
        for name in (f"w{n}", f"v{n}"):
            weights = random.normal(0, 0.01, (CHANNELS, CHANNELS, 1, 1)).astype(np.float32)
            constants.append(numpy_helper.from_array(weights, name))
        steps += [
            helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"a{n}"]),
            helper.make_node("BatchNormalization", [f"a{n}", "one", "zero", "zero", "one"], [f"b{n}"]),
            helper.make_node("Relu", [f"b{n}"], [f"c{n}"]),
            helper.make_node("Conv", [f"c{n}", f"v{n}"], [f"d{n}"]),
            helper.make_node("Add", [f"d{n}", f"x{n}"], [f"x{n + 1}"]),
        ]
    shape = (1, CHANNELS, side, side)
    ports = [helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, shape) for n in (0, nodes // 5)]
    graph = helper.make_graph(steps, "chain", ports[:1], ports[1:], constants)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    (folder / "calib").mkdir()
    for index in range(samples):
        np.savez(folder / f"calib/{index}.npz", x0=random.normal(size=shape).astype(np.float32))
    return Model(folder, folder)


def main() -> None:
    methods = ("minmax", "kl", "auto")
    heading("Nodes", "Samples", "float", *methods)
    for nodes, side, samples in ((5_000, 4, 8), (50_000, 4, 8), (100, 96, 100), (100, 96, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            model = residual_chain(Path(folder), nodes, side, samples)
            costs = [model.convert("float", "--soc=npu310")[2]]
            costs += [model.to_int8("--soc=npu310", "--calib-method", method)[2] for method in methods]
        row(f"{nodes:,}", f"{samples:,}", *(f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB" for cost in costs))


if __name__ == "__main__":
    main()
