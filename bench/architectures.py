"""Exports architectures of many kinds with both of PyTorch's exporters, and checks each against ONNX Runtime.

The networks are small and their weights are seeded noise, so this tests the import and says nothing of accuracy on a
task. It fails if a model is refused, or if its float container differs from ONNX Runtime.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn
from torchvision import models

from harness import OMFORGE, Model, execute, heading, peer_session, row

Example = dict[str, Tensor]
Network = tuple[nn.Module, Callable[[], Example]]
SAMPLES = {"calib": 8, "eval": 2}
MOST_ERROR = 1e-3  # Of an output's largest value.
TOKENS, LENGTH = 100, 8
SMALL_TRANSFORMER: dict[str, Any] = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": TOKENS,
}


class Wrapped(nn.Module):
    """Gives a network positional inputs, and tensors as its results."""

    def __init__(self, network: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.network, *inputs)


def noise(**shapes: tuple[int, ...]) -> Callable[[], Example]:
    return lambda: {name: torch.rand(shape) for name, shape in shapes.items()}


def tokens(*names: str) -> Callable[[], Example]:
    return lambda: {name: torch.randint(TOKENS, (1, LENGTH)) for name in names}


def from_timm(name: str, side: int, **settings: Any) -> Network:
    network = timm.create_model(name, num_classes=10, **settings)
    return Wrapped(network, lambda model, picture: model(picture)), noise(picture=(1, 3, side, side))


def from_transformers(kind: str, sample: Callable[[], Example], **settings: Any) -> Network:
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, use_cache=False, **settings))
    names = list(sample())
    return Wrapped(network, lambda model, *inputs: model(**dict(zip(names, inputs, strict=True)))[0]), sample


def swin() -> Network:
    network = models.swin_transformer.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=10)
    return network, noise(picture=(1, 3, 56, 56))


def raft() -> Network:
    network = Wrapped(models.optical_flow.raft_small(), lambda model, *pair: model(*pair, num_flow_updates=2)[-1])
    return network, noise(before=(1, 3, 128, 128), after=(1, 3, 128, 128))


def video_resnet() -> Network:
    video = models.video.resnet
    network = video.VideoResNet(video.BasicBlock, [video.Conv2Plus1D] * 4, [1] * 4, video.R2Plus1dStem, 10)
    return network, noise(clip=(1, 3, 4, 32, 32))


def faster_rcnn() -> Network:
    backbone: Any = nn.Sequential(nn.Conv2d(3, 16, 5, 4), nn.ReLU(), nn.Conv2d(16, 16, 3, 2))
    backbone.out_channels = 16
    anchors = models.detection.anchor_utils.AnchorGenerator(((16, 32),), ((0.5, 1, 2),))
    limits = {"min_size": 64, "max_size": 64, "rpn_post_nms_top_n_test": 20, "box_detections_per_img": 10}
    detector = models.detection.FasterRCNN(backbone, 3, rpn_anchor_generator=anchors, **limits)
    network = Wrapped(detector, lambda model, picture: tuple(model([picture])[0].values()))
    return network, noise(picture=(3, 64, 64))


def llama() -> Network:
    """It is given its causal mask, since TorchScript cannot trace how transformers makes one."""
    network = transformers.LlamaModel(transformers.LlamaConfig(num_key_value_heads=2, **SMALL_TRANSFORMER))

    def call(model: nn.Module, ids: Tensor) -> Any:
        mask = torch.full((1, 1, LENGTH, LENGTH), -torch.inf).triu(1)
        return model(ids, attention_mask=mask, use_cache=False)[0]

    return Wrapped(network, call), tokens("input_ids")


NETWORKS: dict[str, Callable[[], Network]] = {
    "swin": swin,
    "raft": raft,
    "video_resnet": video_resnet,
    "faster_rcnn": faster_rcnn,
    "convnext_v2": lambda: from_timm("convnextv2_atto", 64, depths=(1, 1, 1, 1)),
    "eva02": lambda: from_timm("eva02_tiny_patch14_224", 56, img_size=56, depth=2),
    "xcit": lambda: from_timm("xcit_nano_12_p16_224", 64, img_size=64, depth=2),
    "llama": llama,
    "mpnet": lambda: from_transformers("mpnet", tokens("input_ids"), **SMALL_TRANSFORMER),
    "t5": lambda: from_transformers(
        "t5", tokens("input_ids", "decoder_input_ids"), d_model=32, d_kv=8, d_ff=64, num_layers=1, vocab_size=TOKENS
    ),
    "mamba": lambda: from_transformers(
        "mamba", tokens("input_ids"), hidden_size=32, num_hidden_layers=1, state_size=4, vocab_size=TOKENS
    ),
    "wav2vec2": lambda: from_transformers(
        "wav2vec2", noise(input_values=(1, 4000)), conv_dim=[16] * 7, num_conv_pos_embeddings=16, **SMALL_TRANSFORMER
    ),
}


def export(name: str, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    network, sample = NETWORKS[name]()
    for split, count in SAMPLES.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            arrays: dict[str, Any] = {key: value.numpy() for key, value in sample().items()}
            np.savez(folder / split / f"{index}.npz", **arrays)
    example = sample()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            network.eval(),
            tuple(example.values()),
            folder / "model.onnx",
            input_names=list(example),
            dynamo=exporter == "dynamo",
        )


def is_valid(path: Path) -> bool:
    try:
        peer_session(path)
    except Exception:  # Its errors have no common base.
        return False
    return True


def error_in_float(model: Model) -> float:
    container, _, _ = model.convert("float", "--eval", model.folder / "eval")
    execute(OMFORGE, "run", container, "--data", model.folder / "eval", "--output-dir", model.scratch / "results")
    peer = peer_session(model.onnx, threads=1)
    errors = []
    for index, sample in enumerate(model.samples("eval")):
        ours = np.load(model.scratch / "results" / f"{index}.npz")
        for port, expected in zip(peer.get_outputs(), peer.run(None, sample), strict=True):
            if ours[port.name].shape != expected.shape:
                return np.inf
            errors.append(np.abs(ours[port.name] - expected).max(initial=0) / np.abs(expected).max(initial=1e-30))
    return float(np.max(errors))


def check(model: Model) -> tuple[bool, list[str]]:
    """Whether it passed, and the cells of its row."""
    try:
        error = error_in_float(model)
        _, report, _ = model.to_int8("--eval", model.folder / "eval")
    except RuntimeError as refusal:
        print(refusal, file=sys.stderr)
        return False, ["refused", "", ""]
    cosine = min(output["cosine_mean"] for output in report["accuracy"]["outputs"])
    return error <= MOST_ERROR, [f"{error:.0e}", f"{cosine:.4f}", f"{report['compute']['int8_share']:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="where the exports are kept; those already there are used again")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NETWORKS)}")
    args = parser.parse_args()
    heading("Network", "Exporter", "Float error", "INT8 cosine", "In INT8")
    all_passed = True
    for name in args.names or NETWORKS:
        for exporter in ("torchscript", "dynamo"):
            folder = args.suite / f"{name}_{exporter}"
            try:
                if not (folder / "model.onnx").exists():
                    export(name, exporter, folder)
            except torch.onnx.OnnxExporterError:
                row(name, exporter, "PyTorch cannot export it", "", "")
                continue
            if not is_valid(folder / "model.onnx"):
                row(name, exporter, "ONNX Runtime cannot load it", "", "")
                continue
            with tempfile.TemporaryDirectory() as scratch:
                passed, cells = check(Model(folder, Path(scratch)))
            row(name, exporter, *cells)
            all_passed &= passed
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
