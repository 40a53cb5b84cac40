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


def tiled_planar_tiff(image):
    """Two tiles of 16 x 16 for each channel. Pillow reads this kind, and does not write it."""
    padded = np.zeros((16, 32, 3), np.uint8)
    padded[: image.height, : image.width] = image
    tiles = b"".join(padded[:, left : left + 16, channel].tobytes() for channel in range(3) for left in (0, 16))
    tables = struct.pack("<12I3H", *range(8, 8 + len(tiles), 256), *[256] * 6, 8, 8, 8)
    at = 8 + len(tiles)
    short, long = 3, 4
    tags = [(256, long, 1, image.width), (257, long, 1, image.height), (258, short, 3, at + 48), (259, short, 1, 1)]
    tags += [(262, short, 1, 2), (277, short, 1, 3), (284, short, 1, 2), (322, short, 1, 16), (323, short, 1, 16)]
    tags += [(324, long, 6, at), (325, long, 6, at + 24)]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags) + bytes(4)
    return b"II*\0" + struct.pack("<I", at + len(tables)) + tiles + tables + directory


def with_exif_last(png):
    start = png.index(b"eXIf") - 4
    end = start + 12 + struct.unpack_from(">I", png, start)[0]
    return png[:start] + png[end:-12] + png[start:end] + png[-12:]


def write_more_formats(folder):
    rgb = picture()
    gray = rgb.convert("L")
    rgba = Image.merge("RGBA", [*rgb.split(), gray])
    turned = Image.Exif()
    turned[0x0112] = 6
    rgb.save(folder / "lossy.webp")
    rgba.save(folder / "alpha_exif6.webp", lossless=True, exact=True, exif=turned)
    rgb.save(folder / "rgb.ppm")
    gray.save(folder / "gray.pgm")
    (folder / "text.pgm").write_text("P2\n# a comment\n3 2\n15\n0 1 2\n7 8 15\n")
    rgba.save(folder / "alpha_lzw.tif", compression="tiff_lzw")
    rgb.quantize(16).save(folder / "palette_exif6.tif", compression="packbits", exif=turned)
    gray.convert("1").save(folder / "bilevel.tif")
    (folder / "tiled_planar.tif").write_bytes(tiled_planar_tiff(rgb))
    rgb.save(folder / "xmp6.jpg", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    (folder / "exif6_last.png").write_bytes(with_exif_last((folder / "exif6.png").read_bytes()))


def write_deep(folder):
    """Pictures whose signal lies in the low byte, and Pillow's resizing of them in floats."""
    values = np.asarray(picture())[..., 0].astype(np.uint16) + 7900
    for name in ("gray.png", "gray.tif", "gray.pgm"):
        Image.fromarray(values).save(folder / name)
    levels = Image.fromarray((values / 257).astype(np.float32))
    letterboxed = Image.new("F", (8, 8), 114)
    letterboxed.paste(levels.resize((8, 5), BILINEAR), (0, 1))
    cropped = levels.resize((16, 10), BILINEAR).crop((4, 1, 12, 9))
    enlarged = levels.resize((31, 17), BILINEAR)
    np.savez_compressed(folder / "resized.npz", same=levels, enlarged=enlarged, cropped=cropped, centred=letterboxed)


def write_masks(folder):
    """Class numbers as PASCAL VOC stores them: the indices of a palette, with 255 for borders."""
    mask = Image.fromarray(np.uint8([[0, 1, 2], [255, 2, 0]])).convert("P")
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253)
    mask.save(folder / "palette.png")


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
    write_more_formats(folder)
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
        ("deep", write_deep),
        ("masks", write_masks),
        ("arrays", write_arrays),
        ("limits", write_limits),
    ):
        (HERE / name).mkdir(exist_ok=True)
        write(HERE / name)
