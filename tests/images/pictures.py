"""Pictures of every kind, with PNG written out independently of the package and of Pillow."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

SAMPLES = {"grey": 1, "rgb": 3, "palette": 1, "grey-alpha": 2, "rgba": 4}
_COLOUR_TYPES = {"grey": 0, "rgb": 2, "palette": 3, "grey-alpha": 4, "rgba": 6}
_DEPTHS = {"grey": (1, 2, 4, 8, 16), "palette": (1, 2, 4, 8)}
_ADAM7 = ["0088", "0488", "4084", "0244", "2042", "0122", "1021"]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(samples, colour, depth, extra=b"", interlaced=False, size=None):
    """`size` is what the header claims, if that is not the truth."""
    rows = b""
    for step in _ADAM7 if interlaced else ["0011"]:
        top, left, down, across = map(int, step)
        for row in samples[top::down, left::across]:
            if row.size:
                bits = np.unpackbits(row.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)
                packed = np.packbits(bits[:, -depth:])
                # The filter "Sub", which only a reader that knows a pixel's width can undo.
                back = max(1, row.shape[1] * depth // 8)
                rows += b"\1" + (packed - np.pad(packed, (back, 0))[:-back]).tobytes()
    height, width = size or samples.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, depth, _COLOUR_TYPES[colour], 0, 0, interlaced)
    data = zlib.compress(rows)
    body = extra + chunk(b"IDAT", data[:9]) + chunk(b"IDAT", data[9:])
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + body + chunk(b"IEND", b"")


def every_png():
    """By name: each depth of each colour type, plain, interlaced, and with a transparent colour."""
    rng, found = np.random.default_rng(0), {}
    for colour, count in SAMPLES.items():
        for depth in _DEPTHS.get(colour, (8, 16)):
            samples = rng.integers(2**depth, size=(9, 11, count))
            samples[0, 1:3] = [[0], [2**depth - 1]]
            extra, clear = b"", samples[0, 0].astype(">u2").tobytes()
            if colour == "palette":
                extra, clear = chunk(b"PLTE", rng.bytes(3 * 2**depth)), rng.bytes(2 ** (depth - 1))
            name = f"{colour}-{depth}"
            found[f"{name}.png"] = png(samples, colour, depth, extra)
            found[f"{name}-interlaced.png"] = png(samples, colour, depth, extra, interlaced=True)
            if count % 2:
                extra += chunk(b"tRNS", clear)
                found[f"{name}-transparent.png"] = png(samples, colour, depth, extra)
    samples = rng.integers(256, size=(9, 11, 3))
    found["rgb-8-srgb.png"] = png(samples, "rgb", 8, chunk(b"sRGB", b"\0"))
    found["rgb-8-gamma.png"] = png(samples, "rgb", 8, chunk(b"gAMA", struct.pack(">I", 55_000)))
    return found


def scene(height=45, width=61, seed=0):
    """Smooth enough to compress, and with no two regions alike."""
    coarse = np.random.default_rng(seed).integers(256, size=(6, 7, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def every_jpeg():
    rgb = scene()
    cmyk = Image.merge("CMYK", [*rgb.split(), scene(seed=1).split()[0]])
    plain, inks = saved(rgb, "JPEG"), saved(cmyk, "JPEG")
    adobe, tables = inks.index(b"Adobe"), plain.index(b"\xff\xdb")
    # 2 by 2 luminance blocks beside one of each colour become 4 by 1: the same number of blocks.
    sampling = plain.index(b"\xff\xc0") + 11
    wide = saved(scene(32, 64), "JPEG")
    return {
        "420.jpg": plain,
        "422.jpg": saved(rgb, "JPEG", subsampling=1),
        "444.jpg": saved(rgb, "JPEG", subsampling=0),
        "411.jpg": wide[:sampling] + b"\x41" + wide[sampling + 1 :],
        "progressive.jpg": saved(rgb, "JPEG", progressive=True),
        "restarts.jpg": saved(rgb, "JPEG", restart_marker_blocks=2),
        "rgb.jpg": saved(rgb, "JPEG", keep_rgb=True),
        "grey.jpg": saved(rgb.convert("L"), "JPEG"),
        "grey-progressive.jpg": saved(rgb.convert("L"), "JPEG", progressive=True),
        "cmyk.jpg": inks,
        "cmyk-not-adobe.jpg": inks.replace(b"Adobe", b"Other"),
        "ycck.jpg": inks[: adobe + 11] + b"\2" + inks[adobe + 12 :],
        "thumbnail.jpg": saved(rgb, "JPEG", exif=b"Exif\0\0" + saved(scene(8, 8), "JPEG")),
        "junk-in-header.jpg": plain[:tables] + b"junk" + plain[tables:],
        "junk-before-end.jpg": plain[:-2] + bytes(20) + plain[-2:],
        "junk-after-end.jpg": plain + b"junk",
    }


def every_other():
    rgb = scene(12, 15)
    rgba = Image.merge("RGBA", [*rgb.split(), scene(12, 15, seed=1).split()[0]])
    return {
        "still.gif": saved(rgb, "GIF"),
        "grey.gif": saved(rgb.convert("L"), "GIF"),
        "transparent.gif": saved(rgb.quantize(8), "GIF", transparency=3),
        "animated.gif": saved(rgb, "GIF", save_all=True, append_images=[scene(12, 15, seed=1)]),
        "rgb.bmp": saved(rgb, "BMP"),
        "grey.bmp": saved(rgb.convert("L"), "BMP"),
        "lossy.webp": saved(rgb, "WEBP"),
        "lossless.webp": saved(rgb, "WEBP", lossless=True),
        "alpha.webp": saved(rgba, "WEBP"),
    }


def every_picture():
    return every_png() | every_jpeg() | every_other()
