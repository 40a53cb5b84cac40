"""Runs what `omforge export` writes, in other people's runtimes."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from harness import HERE, OMFORGE, Arrays, execute, peer_session

Outputs = list[list[NDArray[Any]]]  # Per sample, per output.
# A Python that has mindspore-lite 2.0.0, which needs version 3.7.
MINDSPORE_PYTHON = os.environ.get("MINDSPORE_PYTHON")


def run_container(path: Path, samples: list[Arrays]) -> Outputs:
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs"), Path(folder, "outputs")
        inputs.mkdir()
        for index, sample in enumerate(samples):
            np.savez(inputs / f"{index}.npz", **sample)  # type: ignore[arg-type]
        execute(OMFORGE, "run", path, "--data", inputs, "--output-dir", outputs)
        return [list(np.load(outputs / f"{index}.npz").values()) for index in range(len(samples))]


def run_onnx(path: Path, samples: list[Arrays]) -> Outputs:
    onnx.checker.check_model(path, full_check=True)
    session = peer_session(path, threads=1, exact=True)
    return [session.run(None, sample) for sample in samples]


def optimized_operators(path: Path) -> Counter[str]:
    """What ONNX Runtime really runs, once it has fused the QDQ patterns."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as optimized:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.optimized_model_filepath = 3, optimized.name
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
        onnxruntime.InferenceSession(path, options)
        return Counter(node.op_type for node in onnx.load(optimized.name).graph.node)


def standardized(model: Any) -> Any:
    """Rewrites AMCT's deploy form into standard operators, from its documented meaning. Sums stay whole numbers."""
    graph = model.graph
    constants: dict[str, Any] = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    nodes = []

    def add(op_type: str, inputs: list[Any], output: str) -> str:
        names = [x if isinstance(x, str) else f"{output}/{index}" for index, x in enumerate(inputs)]
        constants.update({name: np.float32(x) for name, x in zip(names, inputs, strict=True) if not isinstance(x, str)})
        nodes.append(helper.make_node(op_type, names, [output]))
        return output

    for node in graph.node:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        name = node.output[0]
        if node.op_type == "AscendQuant":
            assert attributes["dst_type"] == b"INT8"
            steps = add("Round", [add("Mul", [node.input[0], attributes["scale"]], f"{name}/scaled")], f"{name}/steps")
            add("Clip", [steps, -128 - attributes["offset"], 127 - attributes["offset"]], name)
        elif node.op_type == "AscendDequant":
            layer, packed = producers[node.input[0]], constants.pop(node.input[1])
            assert producers[layer.input[0]].op_type == "AscendQuant" and attributes["dtype"] == 0
            assert packed.dtype == np.uint64 and packed.max() < 2**32 and (layer.op_type != "Gemm" or packed.size == 1)
            assert all(attribute.i == 0 for attribute in layer.attribute if attribute.name == "transB")
            for operand, dtype in zip(layer.input[1:], (np.int8, np.int32), strict=True):
                assert constants[operand].dtype == dtype
                constants[operand] = constants[operand].astype(np.float32)
            scales = packed.astype(np.uint32).view(np.float32)
            add("Mul", [node.input[0], scales if layer.op_type == "Gemm" else scales[:, None, None]], name)
        else:
            assert "QuantizeLinear".lower() not in node.op_type.lower()
            nodes.append(node)
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    rewritten = helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors)
    return helper.make_model(rewritten, opset_imports=model.opset_import, ir_version=model.ir_version)


def run_ascend(path: Path, samples: list[Arrays]) -> Outputs:
    model = onnx.load(path)
    assert len(model.opset_import) == 1
    onnx.save(standardized(model), path.with_suffix(".standard.onnx"))
    return run_onnx(path.with_suffix(".standard.onnx"), samples)


def run_ms(path: Path, samples: list[Arrays]) -> Outputs:
    assert MINDSPORE_PYTHON is not None
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.npz") for index in range(len(samples))]
        for file, sample in zip(files, samples, strict=True):
            np.savez(file, **sample)  # type: ignore[arg-type]
        subprocess.run([MINDSPORE_PYTHON, HERE / "run_mindspore.py", path, *files], check=True, timeout=120)
        return [list(np.load(file).values()) for file in files]


def run_tflite(path: Path, samples: list[Arrays], kernels: OpResolverType = OpResolverType.AUTO) -> Outputs:
    """The model's variables last from one sample to the next."""
    runner = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=kernels)
    runner.allocate_tensors()
    results = []
    for sample in samples:
        for port in runner.get_input_details():
            runner.set_tensor(port["index"], sample[port["name"]])
        runner.invoke()
        results.append([tflite_output(runner, port) for port in runner.get_output_details()])
    return results


def tflite_output(runner: Any, port: dict[str, Any]) -> Any:
    # LiteRT's Python binding cannot read a tensor without elements.
    return runner.get_tensor(port["index"]) if port["shape"].all() else np.empty(port["shape"], port["dtype"])


def integer_layers_in_onnx(path: Path) -> int:
    operators = optimized_operators(path)
    return operators["QLinearConv"] + operators["QGemm"]


def integer_layers_in_ascend(path: Path) -> int:
    return sum(node.op_type == "AscendDequant" for node in onnx.load(path).graph.node)


def integer_layers_in_tflite(path: Path) -> int:
    runner = Interpreter(str(path))
    types = {tensor["index"]: tensor["dtype"] for tensor in runner.get_tensor_details()}
    layers = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"}
    return sum(op["op_name"] in layers and types[op["outputs"][0]] == np.int8 for op in runner._get_ops_details())


def integer_layers_in_ms(path: Path) -> int:
    """Counts by name, since a grouped convolution has a node for each group. The slots are those of its schema."""
    data = path.read_bytes()

    def table_at(position: int) -> Any:
        return flatbuffers.Table(data, flatbuffers.Table(data, 0).Indirect(position))

    def field(table: Any, slot: int) -> int:
        return int(table.Offset(4 + 2 * slot))

    model, names = table_at(0), set()
    for index in range(model.VectorLen(field(model, 6))):
        node = table_at(model.Vector(field(model, 6)) + 4 * index)
        primitive = table_at(node.Pos + field(node, 2))
        is_layer = data[primitive.Pos + field(primitive, 0)] in (35, 36, 67)
        is_fully_quantized = field(node, 5) != 0 and data[node.Pos + field(node, 5)] == 5
        if is_layer and is_fully_quantized:
            names.add(node.String(node.Pos + field(node, 0)).rpartition(b"#")[0])
    return len(names)


# How many layers of a file multiply integers.
INTEGER_LAYERS: dict[str, Callable[[Path], int]] = {
    "onnx": integer_layers_in_onnx,
    "ascend": integer_layers_in_ascend,
    "tflite": integer_layers_in_tflite,
    "ms": integer_layers_in_ms,
}

RUNNERS: dict[str, Callable[[Path, list[Arrays]], Outputs]] = {
    "onnx": run_onnx,
    "ascend": run_ascend,
    "tflite": run_tflite,
} | ({"ms": run_ms} if MINDSPORE_PYTHON else {})
