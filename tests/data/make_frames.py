"""Writes a small frame, and what Pillow makes of it under each orientation, with a crop and with a warp."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

FOLDER = Path(__file__).resolve().parent / "frames"
INPUT_SIZE = (12, 10)
CROP = (3, 2, 18, 17)
WARP = (1.3, -0.6, 4.2, 0.7, 1.4, -2.5)


def main():
    sensor = Image.fromarray(np.random.default_rng(0).integers(0, 256, (21, 34, 3), np.uint8))
    results = []
    for degrees in (0, 90, 180, 270):
        turned = sensor.rotate(-degrees, expand=True)
        for upright in (turned, ImageOps.mirror(turned)):
            results += [
                upright.resize(INPUT_SIZE, Image.Resampling.BILINEAR),
                upright.crop(CROP).resize(INPUT_SIZE, Image.Resampling.BILINEAR),
                upright.transform(
                    INPUT_SIZE, Image.Transform.AFFINE, WARP, Image.Resampling.BILINEAR, fillcolor=(7, 7, 7)
                ),
            ]
    (FOLDER / "sensor.rgb").write_bytes(sensor.tobytes())
    (FOLDER / "expected.rgb").write_bytes(b"".join(result.tobytes() for result in results))


if __name__ == "__main__":
    main()
