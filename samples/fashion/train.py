"""Trains the sample model on Fashion-MNIST and writes it, with its images, into this folder.

Needs Debian's dataset-fashion-mnist, and numpy, onnx, pillow and torch.
"""

from __future__ import annotations

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot"]
MEAN, STD = 73.0, 90.0  # Keep in step with model.omforge.json.
BATCH = 128
CALIBRATION_IMAGES = 48
EVALUATION_IMAGES_PER_CLASS = 5

Pixels = NDArray[np.uint8]


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, activation: type[nn.Module]) -> None:
        super().__init__()
        wide = 3 * inputs
        self.keeps_shape = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            *conv_bn(inputs, wide, 1),
            activation(),
            *conv_bn(wide, wide, 3, stride, groups=wide),
            activation(),
            *conv_bn(wide, outputs, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        return x + y if self.keeps_shape else y


def network() -> nn.Module:
    return nn.Sequential(
        *conv_bn(1, 16, 3, stride=2),
        nn.ReLU(),
        InvertedResidual(16, 16, 1, nn.ReLU6),
        InvertedResidual(16, 32, 2, nn.ReLU6),
        InvertedResidual(32, 32, 1, nn.Hardswish),
        InvertedResidual(32, 48, 1, nn.Hardswish),
        *conv_bn(48, 128, 1),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, len(CLASSES)),
    )


def read_split(folder: Path, split: str) -> tuple[Pixels, Pixels]:
    def read(kind: str, header_bytes: int) -> Pixels:
        content = gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def normalized(images: Pixels) -> Tensor:
    return (torch.tensor(images, dtype=torch.float32)[:, None] - MEAN) / STD


def train(model: nn.Module, images: Pixels, labels: Pixels, epochs: int) -> None:
    inputs, targets = normalized(images), torch.tensor(labels, dtype=torch.long)
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(inputs)).split(BATCH)]
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
        optimizer.step()
        schedule.step()
    model.eval()


def save_images(images: Pixels, indices: list[int], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index in indices:
        Image.fromarray(images[index]).save(folder / f"{index:04}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()
    torch.manual_seed(0)

    train_images, train_labels = read_split(args.data, "train")
    test_images, test_labels = read_split(args.data, "t10k")
    model = network()
    train(model, train_images, train_labels, args.epochs)
    with torch.no_grad():
        answers = torch.cat([model(batch).argmax(1) for batch in normalized(test_images).split(BATCH)])
    print(f"test accuracy: {np.mean(answers.numpy() == test_labels):.4f}")

    # Without constant folding the exporter leaves BatchNormalization for omforge to fuse.
    torch.onnx.export(
        model,
        (normalized(test_images[:1]),),
        HERE / "model.onnx",
        input_names=["image"],
        output_names=["logits"],
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
    (HERE / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    save_images(train_images, list(range(CALIBRATION_IMAGES)), HERE / "calib")
    for label, name in enumerate(CLASSES):
        first = np.flatnonzero(test_labels == label)[:EVALUATION_IMAGES_PER_CLASS]
        save_images(test_images, first.tolist(), HERE / "eval" / name)


if __name__ == "__main__":
    main()
