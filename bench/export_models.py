"""Exports well-known networks to ONNX with both of PyTorch's exporters, for the other scripts in this folder.

Weights are pretrained where huggingface.co has them and seeded random otherwise; models.json records which.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers
from torch import Tensor, nn

Example = dict[str, Tensor]
Built = tuple[nn.Module, Example, bool]  # The network, an input, and whether its weights are pretrained.


def image(side: int) -> Example:
    return {"input": torch.randn(1, 3, side, side)}


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.middle, self.coarse = block(3, 16), block(16, 32), block(32, 64)
        self.up = nn.ConvTranspose2d(64, 32, 2, stride=2)
        self.merge = block(64, 16)
        self.head = nn.Sequential(block(32, 16), nn.Conv2d(16, 2, 1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(nn.functional.max_pool2d(fine, 2))
        coarse = self.coarse(nn.functional.max_pool2d(middle, 2))
        merged = self.merge(torch.cat([middle, self.up(coarse)], 1))
        enlarged = nn.functional.interpolate(merged, scale_factor=2, mode="bilinear")
        mask: Tensor = self.head(torch.cat([fine, enlarged], 1))
        return mask


def style_transfer() -> nn.Module:
    def stage(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride)
        return [nn.ReflectionPad2d(kernel // 2), convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    encoder = [*stage(3, 16, 9), *stage(16, 32, 3, 2), *stage(32, 32, 3)]
    decoder = [nn.Upsample(scale_factor=2), *stage(32, 16, 3), nn.ReflectionPad2d(4), nn.Conv2d(16, 3, 9)]
    return nn.Sequential(*encoder, *decoder)


class FirstOutput(nn.Module):
    """Gives a transformers model positional inputs and one tensor as its result."""

    def __init__(self, model: nn.Module, keywords: list[str]) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, *inputs: Tensor) -> Tensor:
        result: Tensor = self.model(**dict(zip(self.keywords, inputs, strict=True)))[0]
        return result


def from_timm(name: str) -> Built:
    try:
        return timm.create_model(name, pretrained=True), image(224), True
    except Exception as error:  # The hub's clients raise many kinds.
        print(f"{name}: using random weights ({type(error).__name__})")
    model = timm.create_model(name, pretrained=False)
    with torch.no_grad():  # Untrained BatchNorm statistics would let the signal die out.
        for _ in range(40):
            model(torch.randn(4, 3, 96, 96))
    return model, image(224), False


def vit() -> Built:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return FirstOutput(model, ["pixel_values"]), image(224), True


def minilm() -> Built:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    mask = (torch.arange(32) < 20).long()[None]
    example = {"input_ids": torch.randint(1000, 9000, (1, 32)), "attention_mask": mask}
    return FirstOutput(model, list(example)), example, True


MODELS: dict[str, Callable[[], Built]] = {
    "mobilenetv3_small_timm": lambda: from_timm("mobilenetv3_small_100.lamb_in1k"),
    "mobilenetv3_large": lambda: from_timm("mobilenetv3_large_100.ra_in1k"),
    "efficientnet_b0": lambda: from_timm("efficientnet_b0.ra_in1k"),
    "resnet18": lambda: from_timm("resnet18.a1_in1k"),
    "resnet50": lambda: from_timm("resnet50.a1_in1k"),
    "unet": lambda: (UNet(), image(128), False),
    "style_transfer": lambda: (style_transfer(), image(128), False),
    "vit": vit,
    "minilm": minilm,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(MODELS)}")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    index = args.folder / "models.json"
    pretrained = json.loads(index.read_text()) if index.exists() else {}
    for name in args.names or MODELS:
        torch.manual_seed(0)
        model, example, pretrained[name] = MODELS[name]()
        for exporter in ("torchscript", "dynamo"):
            torch.onnx.export(
                model.eval(),
                tuple(example.values()),
                args.folder / f"{name}.{exporter}.onnx",
                input_names=list(example),
                output_names=["output"],
                dynamo=exporter == "dynamo",
            )
        index.write_text(json.dumps(pretrained, indent=2))


if __name__ == "__main__":
    main()
