"""INT8 accuracy beside ONNX Runtime and NNCF, on the evaluation samples, against ONNX Runtime's float outputs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from answers import AGREEMENTS
from harness import HERE, OMFORGE, Model, execute, heading, models, peer_session, row, suite_parser

Outputs = list[list[NDArray[Any]]]  # Per sample, per output.
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
PEER_SETUPS = [("MinMax",), ("Percentile",), ("MinMax", *LAYERS), ("Percentile", *LAYERS)]


@dataclass(frozen=True)
class Score:
    cosine: float  # The mean of the worst output.
    agreement: float | None  # Of the answers, if the model's folder names its task.

    def __str__(self) -> str:
        return f"{self.cosine:.4f}" + ("" if self.agreement is None else f" ({self.agreement:.1%})")


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    if np.array_equal(a, b):
        return 1
    a, b = a.astype(float).ravel(), b.astype(float).ravel()
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(a @ b / np.sqrt((a @ a) * (b @ b))))


def worst_cosine(actual: Outputs, expected: Outputs) -> float:
    return float(np.mean([list(map(cosine, a, e)) for a, e in zip(actual, expected, strict=True)], axis=0).min())


def score(model: Model, actual: Outputs, expected: Outputs) -> Score:
    task = model.folder / "task"
    agreement = AGREEMENTS[task.read_text().strip()](actual, expected) if task.exists() else None
    return Score(worst_cosine(actual, expected), agreement)


def run_peer(model: Model, path: Path) -> Outputs:
    session = peer_session(path, exact=True)
    return [session.run(None, sample) for sample in model.samples("eval")]


def run_ours(model: Model, container: Path) -> Outputs:
    results = container.with_suffix(".results")
    execute(OMFORGE, "run", container, "--data", model.folder / "eval", "--output-dir", results)
    return [list(np.load(file).values()) for file in sorted(results.iterdir())]


def best_of(model: Model, expected: Outputs, setups: list[Callable[[], Path]]) -> Score | str:
    scores = []
    for quantize in setups:
        try:
            scores.append(score(model, run_peer(model, quantize()), expected))
        except Exception as error:  # A set-up that fails cannot be the best one.
            print(f"{model.folder.name}: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
    return max(scores, key=lambda found: found.cosine) if scores else "fails"


def peer_scores(model: Model, expected: Outputs) -> list[Score | str]:
    """ONNX Runtime's best, and NNCF's."""

    def with_onnx_runtime(*setup: str) -> Path:
        return model.peer_to_int8(*setup)[0]

    def with_nncf() -> Path:
        target = model.scratch / "nncf.onnx"
        execute(sys.executable, HERE / "nncf_quantize.py", model.onnx, model.folder / "calib", target)
        return target

    setups: list[Callable[[], Path]] = [partial(with_onnx_runtime, *setup) for setup in PEER_SETUPS]
    return [best_of(model, expected, setups), best_of(model, expected, [with_nncf])]


def our_cell(model: Model, expected: Outputs, *flags: str) -> str:
    container, report, _ = model.to_int8("--soc=npu310", *flags)
    return f"{score(model, run_ours(model, container), expected)}, {report['compute']['int8_share']:.0%} INT8"


def main() -> None:
    parser = suite_parser(__doc__)
    parser.add_argument("--no-peer", action="store_true", help="skip the other quantizers")
    args = parser.parse_args()
    heading("Model", "Samples", "Float", *([] if args.no_peer else ["ONNX Runtime", "NNCF"]), "omforge", "By default")
    for model in models(args):
        expected = run_peer(model, model.onnx)
        row(
            model.folder.name,
            f"{len(list(model.samples('calib')))} / {len(expected)}",
            f"{worst_cosine(run_ours(model, model.convert('float')[0]), expected):.6f}",
            *([] if args.no_peer else peer_scores(model, expected)),
            our_cell(model, expected, "--max-float-share=0"),
            our_cell(model, expected),
        )


if __name__ == "__main__":
    main()
