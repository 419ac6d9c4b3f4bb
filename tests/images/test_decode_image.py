"""decode_image beside Pillow. `test_tensorflow.py` compares it with TensorFlow."""

import io
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import torchrecords as tr
from tests.images.pictures import chunk, every_jpeg, every_picture, png, saved, scene

PICTURES, JPEGS = every_picture(), every_jpeg()
SOME = ["420.jpg", "progressive.jpg", "restarts.jpg", "thumbnail.jpg", "cmyk.jpg", "rgb-8.png"]
SOME += ["rgba-16-interlaced.png", "palette-2.png", "still.gif", "rgb.bmp", "lossy.webp"]


def by_pillow(data):
    return np.array(Image.open(io.BytesIO(data)).convert("RGB"))


def resized_by_pillow(pixels, size):
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0).astype(np.float32)]
    return np.dstack([plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes])


# Pillow takes every CMYK file for Adobe's.
@pytest.mark.parametrize("name", sorted(JPEGS.keys() - {"cmyk-not-adobe.jpg"}))
def test_a_jpeg_has_pillows_pixels(name):
    rounding = 1 if name.startswith(("cmyk", "ycck")) else 0
    np.testing.assert_allclose(tr.decode_image(JPEGS[name]), by_pillow(JPEGS[name]), atol=rounding)


@pytest.mark.parametrize("name", sorted(JPEGS))
@pytest.mark.parametrize("channels", [1, 3])
def test_pillow_alone_gives_the_same_pixels(name, channels, monkeypatch):
    expected = tr.decode_image(JPEGS[name], channels=channels, crop=(3, 4, 20, 30))
    monkeypatch.setattr("torchrecords._images.jpeg.is_installed", lambda module: False)
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    assert tr.decode_image(JPEGS[name], channels=channels, crop=(3, 4, 20, 30)).equal(expected)


@pytest.mark.parametrize("colour", ["grey", "grey-alpha", "rgb", "rgba"])
def test_a_16_bit_png_keeps_every_bit(colour):
    count = ["grey", "grey-alpha", "rgb", "rgba"].index(colour) + 1
    samples = np.random.default_rng(0).integers(65_536, size=(5, 7, count))
    found = tr.decode_image(png(samples, colour, 16), channels=None, dtype=torch.uint16)
    assert found.tolist() == samples.tolist()


@pytest.mark.parametrize("name", ["420.jpg", "cmyk.jpg", "rgb-8.png", "still.gif", "lossy.webp"])
def test_any_format_gives_any_channels(name):
    grey, grey_alpha, rgb, rgba = (tr.decode_image(PICTURES[name], channels=n) for n in range(1, 5))
    luma = rgb.float() @ torch.tensor([0.299, 0.587, 0.114])
    assert (grey[..., 0] - luma).abs().mean() < 1
    opaque = torch.full_like(grey, 255)
    assert grey_alpha.equal(torch.cat([grey, opaque], 2))
    assert rgba.equal(torch.cat([rgb, opaque], 2))


def test_a_bmp_with_a_palette_gives_its_colours():
    data = saved(scene().quantize(16), "BMP")
    assert tr.decode_image(data).tolist() == by_pillow(data).tolist()


@pytest.mark.parametrize("name", sorted({*JPEGS, *SOME}))
def test_a_crop_is_exactly_that_part_of_the_whole(name):
    whole = tr.decode_image(PICTURES[name])
    for bottom in range(1, len(whole) + 1):
        top, left = bottom // 3, bottom % 5
        found = tr.decode_image(PICTURES[name], crop=(top, left, bottom - top, 6))
        assert found.is_contiguous()
        assert found.equal(whole[top:bottom, left : left + 6])


def test_a_crop_function_gets_the_height_and_width():
    found = tr.decode_image(JPEGS["420.jpg"], crop=lambda h, w: np.array([h - 5, w - 7, 5, 7]))
    assert found.tolist() == by_pillow(JPEGS["420.jpg"])[40:, 54:].tolist()


def test_a_crop_functions_own_error_is_left_alone():
    with pytest.raises(ValueError, match=r"^invalid literal"):
        tr.decode_image(JPEGS["420.jpg"], crop=lambda h, w: int("top"))


@pytest.mark.parametrize("size", [(5, 7), (1, 1), (40, 1), (1, 40), (20, 30), (20, 9), (64, 70)])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("dtype", "step"), [(torch.uint8, 1.01), (torch.uint16, 0.6), (torch.float32, 1e-5)], ids=str
)
def test_resizing_is_antialiased_and_bilinear(size, channels, dtype, step):
    data = png(np.random.default_rng(0).integers(256, size=(24, 33, 4)), "rgba", 8)
    options = {"crop": (2, 3, 20, 30), "channels": channels, "dtype": dtype}
    found = tr.decode_image(data, size=size, **options)
    assert (found.dtype, found.is_contiguous()) == (dtype, True)
    expected = resized_by_pillow(tr.decode_image(data, **options).numpy(), size)
    np.testing.assert_allclose(found.numpy(), expected, atol=step, rtol=1e-6)


@pytest.mark.parametrize("side", [12, 25, 50, 51, 100, 101, 150])
@pytest.mark.parametrize("crop", [(0, 0, 403, 501), (37, 203, 201, 298), (202, 5, 201, 207)])
def test_a_jpeg_that_is_decoded_at_a_reduced_scale_shows_the_same_part(side, crop):
    data, (top, left, height, width) = saved(scene(403, 501), "JPEG", quality=95), crop
    part = by_pillow(data)[top : top + height, left : left + width]
    found = tr.decode_image(data, crop=crop, size=(side, side)).numpy()
    # Within a quarter of a pixel of the result, by how much neighbouring pixels differ.
    expected = resized_by_pillow(part, (side, side))
    slack = sum(np.abs(np.diff(expected, axis=axis)).mean() for axis in (0, 1)) / 4
    assert np.abs(found - expected).mean() < 1 + slack


@pytest.mark.parametrize(("side", "reduction"), [(64, 2), (32, 4), (16, 8)])
def test_a_reduced_scale_is_libjpegs_own(side, reduction):
    pytest.importorskip("simplejpeg")
    data = saved(scene(128, 128), "JPEG")
    reduced = Image.open(io.BytesIO(data))
    reduced.draft("RGB", (side, side))
    found = tr.decode_image(data, crop=(0, 0, 64, 128), size=(64 // reduction, side))
    assert found.tolist() == np.array(reduced)[: side // 2].tolist()


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("crop", [None, (0, 0, 1, 1)])
def test_a_picture_that_is_cut_anywhere_is_an_error(name, crop):
    data = PICTURES[name]
    # What follows the last pixel: a GIF's end markers, and a BMP's padding.
    spare = {"gif": 4, "bmp": 3}.get(name[-3:], 0)
    for size in [*range(0, len(data) - spare, 7), len(data) - spare - 1]:
        with pytest.raises(ValueError, match="Cannot decode the image"):
            tr.decode_image(data[:size], crop=crop)


@pytest.mark.parametrize("name", ["420.jpg", "junk-in-header.jpg", "rgb-8.png"])
def test_pillows_own_leniency_lets_no_truncated_picture_through(name, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(ValueError, match="truncated"):
        tr.decode_image(PICTURES[name][:-60])


@pytest.mark.parametrize("depth", [1, 8, 16])
def test_a_png_with_fewer_rows_than_its_header_says_is_an_error(depth):
    with pytest.raises(ValueError, match="truncated"):
        tr.decode_image(png(np.ones((8, 9, 1), int), "grey", depth, size=(9, 9)))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (9, 2), (13, 17)])
def test_a_black_png_is_not_taken_for_a_truncated_one(shape, interlaced):
    data = png(np.zeros((*shape, 1), int), "grey", 2, interlaced=interlaced)
    assert tr.decode_image(data).tolist() == np.zeros((*shape, 3)).tolist()


def test_a_png_chunk_that_fails_its_crc_is_an_error_unless_it_is_optional():
    data = png(np.full((2, 2, 1), 7), "grey", 8, chunk(b"tEXt", b"note"))
    assert tr.decode_image(data.replace(b"note", b"none")).unique().tolist() == [7]
    with pytest.raises(ValueError, match="fails its CRC"):
        tr.decode_image(data[:-20] + bytes([data[-20] ^ 1]) + data[-19:])


def claiming(name, side):
    """A small picture whose header says that it is `side` pixels square."""
    data = PICTURES[name]
    if name.endswith("png"):
        return png(np.zeros((1, 1, 3), int), "rgb", 8, size=(side, side))
    at, claim = {
        "420.jpg": (data.find(b"\xff\xc0") + 5, struct.pack(">HH", side, side)),
        "still.gif": (6, struct.pack("<HH", side, side)),
        "rgb.bmp": (18, struct.pack("<ii", side, side)),
        "lossy.webp": (26, struct.pack("<HH", side, side)),
        "lossless.webp": (21, struct.pack("<I", (side - 1) * (2**14 + 1))),
        "alpha.webp": (24, (side - 1).to_bytes(3, "little") * 2),
    }[name]
    return data[:at] + claim + data[at + len(claim) :]


@pytest.mark.parametrize(
    "name",
    ["420.jpg", "rgb-8.png", "still.gif", "rgb.bmp", "lossy.webp", "lossless.webp", "alpha.webp"],
)
@pytest.mark.parametrize("pillows_limit", [Image.MAX_IMAGE_PIXELS, None])
def test_too_many_pixels_are_refused_from_the_header(name, pillows_limit, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    with pytest.raises(ValueError, match=r"past the limit.*178,?956,?970"):
        tr.decode_image(claiming(name, 13_378), crop=lambda h, w: pytest.fail("it was opened"))


@pytest.mark.parametrize(
    "form", [bytearray, memoryview, lambda data: torch.tensor(list(data), dtype=torch.uint8)]
)
def test_bytes_may_come_in_other_forms(form):
    assert tr.decode_image(form(JPEGS["420.jpg"])).tolist() == by_pillow(JPEGS["420.jpg"]).tolist()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"data": b""}, "is empty"),
        ({"data": b"<html>Not found"}, "starts with b'<html>"),
        ({"data": "cat.jpg"}, "as bytes"),
        ({"data": [b"", b""]}, "one encoded image"),
        ({"crop": (0, 0, 46, 61)}, "outside the picture, which is 45 high and 61 wide"),
        ({"crop": (0, 1, 45, 61)}, "outside"),
        ({"crop": (-1, 0, 5, 5)}, "outside"),
        ({"crop": (0, 0, 0, 5)}, "empty"),
        ({"crop": (0, 0, 5.5, 5)}, "integer"),
        ({"crop": lambda h, w: None}, "top, left, height, width"),
        ({"size": 224}, r"\(height, width\)"),
        ({"size": (0, 5)}, "at least 1"),
        ({"size": (20_000, 20_000)}, "past the limit"),
        ({"channels": 5}, "channels must be"),
        ({"dtype": torch.int32}, "dtype must be"),
    ],
)
def test_an_argument_that_cannot_work_is_named(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tr.decode_image(**{"data": JPEGS["420.jpg"], **arguments})


def test_threads_decode_alike():
    def decode(name):
        return tr.decode_image(PICTURES[name], crop=(1, 1, 8, 9), size=(4, 4)).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decode, SOME * 10)) == list(map(decode, SOME)) * 10


def test_without_pillow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr("torchrecords._images.picture.is_installed", lambda module: False)
    with pytest.raises(ImportError, match=r"\[images\]"):
        tr.decode_image(JPEGS["420.jpg"])


def test_a_hugging_face_picture_is_decoded_if_it_is_embedded():
    data = saved(scene(20, 30), "PNG")
    assert tr.decode_image({"bytes": data, "path": "a.png"}).equal(tr.decode_image(data))
    with pytest.raises(ValueError, match=r"not embedded.*'a\.png'"):
        tr.decode_image({"bytes": None, "path": "a.png"})
