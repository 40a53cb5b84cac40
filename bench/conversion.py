"""A whole conversion, report included, beside ONNX Runtime's quantizer on the same samples."""

from __future__ import annotations

from statistics import geometric_mean

from harness import heading, models, row, suite_parser


def main() -> None:
    table = []
    heading("Model", "auto, s", "auto, MB", "MinMax time", "KL time", "KL memory", "auto time / their KL")
    for model in models(suite_parser(__doc__).parse_args()):
        minmax, kl, auto = (model.to_int8("--soc=npu310", "--calib-method", m)[2] for m in ("minmax", "kl", "auto"))
        peer_minmax, peer_kl = (model.peer_to_int8(method)[1] for method in ("MinMax", "Entropy"))
        table.append(
            [
                minmax.seconds / peer_minmax.seconds,
                kl.seconds / peer_kl.seconds,
                kl.peak_mb / peer_kl.peak_mb,
                auto.seconds / peer_kl.seconds,
            ]
        )
        row(model.folder.name, f"{auto.seconds:.1f}", f"{auto.peak_mb:.0f}", *(f"{value:.2f}" for value in table[-1]))
    row("Geometric mean", "", "", *(f"{geometric_mean(column):.2f}" for column in zip(*table, strict=True)))


if __name__ == "__main__":
    main()
