"""Adds well-known networks to a suite, as each of PyTorch's two exporters writes them.

Weights are pretrained where the model hub has them. Otherwise they are seeded noise, and the name ends in "_random".
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageOps
from torch import Tensor, nn

Example = dict[str, Tensor]
Sampler = Callable[[Path, int], list[Example]]  # Takes a folder of photos, and 0 for calibration or 1 for evaluation.
Built = tuple[nn.Module, Sampler, bool]  # The last tells whether the weights are pretrained.
MOST_SAMPLES = (100, 500)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def image(
    side: int, mean: Sequence[float] = (0.485, 0.456, 0.406), std: Sequence[float] = (0.229, 0.224, 0.225)
) -> Sampler:
    def load(file: Path) -> Example:
        margin = side // 14
        square = ImageOps.fit(Image.open(file).convert("RGB"), (side + 2 * margin,) * 2, Image.Resampling.BILINEAR)
        pixels = (np.asarray(ImageOps.crop(square, margin)) / 255 - mean) / std
        return {"input": torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None].contiguous()}

    return lambda photos, split: [load(file) for file in sorted(photos.rglob("*.jpg"))[: MOST_SAMPLES[split]]]


def sentences(_photos: Path, split: int) -> list[Example]:
    """From the language reference that comes with Python."""
    found = sorted(set(re.findall(r"[A-Z][a-z ,]{30,150}\.", " ".join(" ".join(topics.values()).split()))))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    options = {"padding": "max_length", "max_length": 32, "truncation": True, "return_token_type_ids": False}
    return [dict(tokenizer(text, return_tensors="pt", **options)) for text in found[split::2][:100]]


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
    return timm.create_model(name, pretrained=False), image(224), False


def settle(model: nn.Module, samples: list[Example]) -> None:
    """Gives an untrained network BatchNorm statistics and offsets under which its signal neither dies nor blows up."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
            nn.init.uniform_(layer.weight, 0.3, 0.7)
            nn.init.uniform_(layer.bias, 0, 1)
    with torch.no_grad():
        model.train()(torch.cat([sample["input"] for sample in samples[::2]]))


def vit() -> Built:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return FirstOutput(model, ["pixel_values"]), image(224, [0.5] * 3, [0.5] * 3), True


def minilm() -> Built:
    return FirstOutput(transformers.AutoModel.from_pretrained(MINILM), ["input_ids", "attention_mask"]), sentences, True


MODELS: dict[str, Callable[[], Built]] = {
    "mobilenetv3_small": lambda: from_timm("mobilenetv3_small_100.lamb_in1k"),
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
    parser.add_argument("suite", type=Path)
    parser.add_argument("calib_photos", type=Path)
    parser.add_argument("eval_photos", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(MODELS)}")
    args = parser.parse_args()
    for name in args.names or MODELS:
        torch.manual_seed(0)
        model, sampler, pretrained = MODELS[name]()
        splits = {"calib": sampler(args.calib_photos, 0), "eval": sampler(args.eval_photos, 1)}
        example = splits["calib"][0]
        if not pretrained:
            settle(model, splits["calib"])
        for exporter in ("torchscript", "dynamo"):
            folder = args.suite / f"{name}_{exporter}{'' if pretrained else '_random'}"
            for split, samples in splits.items():
                (folder / split).mkdir(parents=True, exist_ok=True)
                for index, sample in enumerate(samples):
                    np.savez(folder / split / f"{index:04}.npz", **{key: x.numpy() for key, x in sample.items()})
            torch.onnx.export(
                model.eval(),
                tuple(example.values()),
                folder / "model.onnx",
                input_names=list(example),
                output_names=["output"],
                dynamo=exporter == "dynamo",
            )


if __name__ == "__main__":
    main()
