"""Quantizes every layer with NNCF, to a QDQ model. Its set-up is the most accurate one for a CPU with exact sums."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import numpy as np
import onnx

from peer_quantize import modernized, save_folded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    os.environ["NNCF_CI"] = "1"  # Turns its telemetry off, which is set up on import.
    import nncf

    save_folded(modernized(args.model), args.target)
    samples = [dict(np.load(file)) for file in sorted(args.samples.glob("*.npz"))]
    quantized = nncf.quantize(
        onnx.load(args.target),
        nncf.Dataset(samples),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(samples),
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.DISABLE),
    )
    onnx.save(quantized, args.target)


if __name__ == "__main__":
    main()
