"""Writes sample files as Pillow and NumPy save them, with the pixels that Pillow reads back."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

HERE = Path(__file__).resolve().parent
BILINEAR = Image.Resampling.BILINEAR


def picture():
    y, x = np.mgrid[:15, :24]
    noise = np.random.default_rng(0).integers(0, 40, (15, 24, 3))
    return Image.fromarray((np.dstack([9 * x, 14 * y, 200 - 5 * (x + y)]) + noise).astype(np.uint8))


def top_down_565_bmp():
    """Pillow reads this kind, and does not write it."""
    headers = struct.pack("<IiiHHI20x3I", 40, 3, -2, 1, 16, 3, 0xF800, 0x07E0, 0x001F)
    return b"BM" + struct.pack("<I4xI", 82, 66) + headers + np.random.default_rng(0).bytes(16)


def write_images(folder):
    rgb = picture()
    gray = rgb.convert("L")
    rgb.save(folder / "rgb.png")
    rgb.save(folder / "rgb.bmp")
    rgb.save(folder / "png_inside.jpg", "PNG")
    rgb.save(folder / "baseline.jpg")
    rgb.save(folder / "progressive.jpg", progressive=True)
    rgb.convert("CMYK").save(folder / "cmyk.jpg")
    rgb.quantize(16).save(folder / "palette.png", transparency=3)
    rgb.quantize(16).save(folder / "palette.bmp")
    Image.merge("RGBA", [*rgb.split(), gray]).save(folder / "alpha.png")
    Image.merge("RGBA", [*rgb.split(), gray]).save(folder / "alpha.bmp")
    gray.convert("1").crop((0, 0, 11, 3)).save(folder / "bilevel.bmp")
    (folder / "top_down_565.bmp").write_bytes(top_down_565_bmp())
    gray.save(folder / "gray.jpg")
    gray.convert("1").save(folder / "bilevel.png")
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        rgb.resize((5, 3)).save(folder / f"exif{orientation}.{'jpg' if orientation % 2 else 'png'}", exif=exif)
    files = [file for file in sorted(folder.iterdir()) if file.suffix != ".npz" and file.stem != "gray16"]
    decoded = {file.name: np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("RGB")) for file in files}
    # Pillow clips 16-bit values instead of scaling them, so this one is compared with its source.
    Image.fromarray(np.asarray(gray).astype(np.uint16) * 257).save(folder / "gray16.png")
    np.savez_compressed(folder / "decoded.npz", **decoded, **{"gray16.png": np.asarray(gray.convert("RGB"))})


def write_resized(folder):
    rgb = picture()

    def letterboxed(top):
        canvas = Image.new("RGB", (8, 8), (114, 114, 114))
        canvas.paste(rgb.resize((8, 5), BILINEAR), (0, top))
        return canvas

    shrunk = np.asarray(rgb.resize((7, 6), BILINEAR))
    np.savez_compressed(
        folder / "resized.npz",
        shrunk=shrunk,
        enlarged=rgb.resize((31, 17), BILINEAR),
        gray=np.asarray(rgb.convert("L").resize((7, 6), BILINEAR))[..., None],
        cropped=rgb.resize((16, 10), BILINEAR).crop((4, 1, 12, 9)),
        letterboxed=letterboxed(0),
        centred=letterboxed(1),
        normalized_bgr_planes=((shrunk[..., ::-1] - [100, 110, 120]) / [50, 60, 70]).transpose(2, 0, 1),
    )


def write_arrays(folder):
    stack = np.arange(1, 19, dtype=np.float32).reshape(3, 2, 3)
    one = stack[:1]
    arrays = {name: one.astype(name) for name in ("float64", "float16", "uint8")}
    arrays |= {"fortran": np.asfortranarray(one), "big_endian": one.astype(">f4"), "no_batch": one[0]}
    arrays |= {"stacked": stack, "stacked_fortran": np.asfortranarray(stack[:, None])}
    for name, array in arrays.items():
        np.save(folder / name, array)
    np.savez_compressed(folder / "compressed", x=one)
    np.savez(folder / "stacked", stack)
    one.tofile(folder / "raw.bin")


def write_limits(folder):
    """Tiny files whose headers claim gigabytes."""

    def saved(save):
        buffer = io.BytesIO()
        save(buffer)
        return bytearray(buffer.getvalue())

    png = saved(lambda file: picture().save(file, "PNG"))
    struct.pack_into(">II", png, 16, 60000, 60000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    jpeg = saved(lambda file: picture().save(file, "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    archive = saved(lambda file: np.savez_compressed(file, x=np.zeros(4)))
    struct.pack_into("<I", archive, archive.index(b"PK\x01\x02") + 24, 4_000_000_000)
    for suffix, content in (("png", png), ("jpg", jpeg), ("npz", archive)):
        (folder / f"huge.{suffix}").write_bytes(content)


if __name__ == "__main__":
    for name, write in (
        ("images", write_images),
        ("images", write_resized),
        ("arrays", write_arrays),
        ("limits", write_limits),
    ):
        (HERE / name).mkdir(exist_ok=True)
        write(HERE / name)
