"""Accuracy beside ONNX Runtime. Every figure is measured here, on the evaluation samples, against its float outputs."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import OMFORGE, Model, execute, heading, models, peer_session, row, suite_parser

Outputs = list[list[NDArray[Any]]]  # Per sample, per output.
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
PEER_SETUPS = [("MinMax",), ("Percentile",), ("MinMax", *LAYERS), ("Percentile", *LAYERS)]
STEPS = [
    "minmax",
    "equalization",
    "range rule",
    "outlying samples",
    "weight rounding",
    "mixed precision",
    "bias correction",
]


@dataclass(frozen=True)
class Score:
    cosine: float  # The mean of the worst output.
    same_top1: float | None

    def __str__(self) -> str:
        return f"{self.cosine:.4f}" + ("" if self.same_top1 is None else f" ({self.same_top1:.1%})")


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    if np.array_equal(a, b):
        return 1
    a, b = a.astype(float).ravel(), b.astype(float).ravel()
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(a @ b / np.sqrt((a @ a) * (b @ b))))


def score(actual: Outputs, expected: Outputs) -> Score:
    pairs = list(zip(actual, expected, strict=True))
    worst = np.mean([list(map(cosine, a, e)) for a, e in pairs], axis=0).min()
    classifies = len(expected[0]) == 1 and expected[0][0].ndim == 2
    return Score(
        float(worst), float(np.mean([a[0].argmax() == e[0].argmax() for a, e in pairs])) if classifies else None
    )


def run_peer(model: Model, path: Path) -> Outputs:
    session = peer_session(path, exact=True)
    return [session.run(None, sample) for sample in model.samples("eval")]


def run_ours(model: Model, container: Path) -> Outputs:
    results = container.with_suffix(".results")
    execute(OMFORGE, "run", container, "--data", model.folder / "eval", "--output-dir", results)
    return [list(np.load(file).values()) for file in sorted(results.iterdir())]


def peer_scores(model: Model, expected: Outputs) -> Iterator[Score]:
    for setup in PEER_SETUPS:
        try:
            yield score(run_peer(model, model.peer_to_int8(*setup)[0]), expected)
        except Exception as error:  # A set-up that fails cannot be the best one.
            print(f"{model.folder.name}, {setup}: {str(error).strip().splitlines()[-1]}", file=sys.stderr)


def step_cell(step: dict[str, Any] | None) -> str:
    return "" if step is None else f"{step['cosine']:.4f}" if step["kept"] else "no gain"


def main() -> None:
    parser = suite_parser(__doc__)
    parser.add_argument("--no-peer", action="store_true", help="skip ONNX Runtime's quantizer")
    parser.add_argument("--max-float-share", default="0", help="ours; the default, 0, is what the peer has")
    args = parser.parse_args()
    recipes = {}
    heading("Model", "Samples", "Float", "INT8", *([] if args.no_peer else ["ONNX Runtime INT8"]), "In INT8", "Size")
    for model in models(args):
        expected = run_peer(model, model.onnx)
        in_float = score(run_ours(model, model.convert("float")[0]), expected)
        container, report, _ = model.to_int8("--soc=npu310", f"--max-float-share={args.max_float_share}")
        peer = [] if args.no_peer else [max(peer_scores(model, expected), key=lambda s: s.cosine, default="fails")]
        row(
            model.folder.name,
            f"{report['calibration']['samples']} / {len(expected)}",
            f"{in_float.cosine:.6f}",
            score(run_ours(model, container), expected),
            *peer,
            f"{report['compute']['int8_share']:.0%}",
            f"{report['size']['container_bytes'] / report['size']['model_bytes']:.0%}",
        )
        recipes[model.folder.name] = {step["step"]: step for step in report["calibration"]["recipe"]}
    heading("Model", *STEPS)
    for name, steps in recipes.items():
        row(name, *(step_cell(steps.get(step)) for step in STEPS))


if __name__ == "__main__":
    main()
