"""Quantizes with ONNX Runtime: static, per channel, QDQ. A process of its own, so that its cost can be measured."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

FIRST_PER_CHANNEL_OPSET = 13


class Reader(quantization.CalibrationDataReader):
    def __init__(self, folder: Path) -> None:
        self.samples = (dict(np.load(file)) for file in sorted(folder.glob("*.npz")))

    def get_next(self) -> dict[str, Any] | None:
        return next(self.samples, None)


def modernized(path: Path) -> Any:
    """Old exporters list weights as inputs, which would keep them from being folded or quantized."""
    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    for listed in [value for value in model.graph.input if value.name in constants]:
        model.graph.input.remove(listed)
    if any(not entry.domain and entry.version < FIRST_PER_CHANNEL_OPSET for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, FIRST_PER_CHANNEL_OPSET)
    model.ir_version = max(7, model.ir_version)
    return model


def save_folded(model: Any, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(target)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(model.SerializeToString(), options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("method", choices=["MinMax", "Entropy", "Percentile"])
    parser.add_argument("target", type=Path)
    parser.add_argument("op_types", nargs="*")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    model = modernized(args.model)
    # The quantizer rejects some graphs once they are folded.
    for save in (save_folded, onnx.save):
        save(model, args.target)
        try:
            quantization.quantize_static(
                args.target,
                args.target,
                Reader(args.samples),
                op_types_to_quantize=args.op_types or None,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod[args.method],
            )
            return
        except ValueError:
            if save is onnx.save:
                raise


if __name__ == "__main__":
    main()
