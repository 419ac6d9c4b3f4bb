"""decode_image(mask=True)."""

import numpy as np
import pytest
import torch
from PIL import Image

import torchrecords as tr
from tests.images.pictures import chunk, png, saved

RNG = np.random.default_rng(0)
LABELS = RNG.choice([0, 3, 20, 255], (30, 41, 1))
PALETTE = RNG.bytes(3 * 256)


def with_palette(format, **options):
    image = Image.fromarray(LABELS[..., 0].astype(np.uint8))
    image.putpalette(PALETTE)
    return saved(image, format, **options)


@pytest.mark.parametrize(
    "data",
    [
        png(LABELS, "grey", 8),
        png(LABELS, "grey", 16, interlaced=True),
        png(LABELS, "palette", 8, chunk(b"PLTE", PALETTE) + chunk(b"tRNS", b"\0")),
        with_palette("GIF", optimize=False),
        with_palette("BMP"),
        saved(Image.fromarray(LABELS[..., 0].astype(np.uint8)), "BMP"),
    ],
    ids=["grey", "16 bits", "palette", "gif", "bmp", "grey bmp"],
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float32], ids=str)
def test_a_mask_is_its_stored_values_or_palette_indices(data, dtype):
    mask = tr.decode_image(data, mask=True, dtype=dtype)
    assert (mask.dtype, mask.tolist()) == (dtype, LABELS.tolist())


def test_few_bits_are_not_stretched_to_white():
    bits = LABELS % 2
    for data in png(bits, "grey", 1), saved(Image.fromarray(bits[..., 0] == 1), "BMP"):
        assert tr.decode_image(data, mask=True).tolist() == bits.tolist()


@pytest.mark.parametrize("size", [(1, 1), (7, 9), (20, 30), (64, 11)])
def test_resizing_takes_the_label_under_each_centre(size):
    mask = tr.decode_image(png(LABELS, "grey", 8), crop=(2, 3, 19, 31), size=size, mask=True)
    part = torch.tensor(LABELS[None, None, 2:21, 3:34, 0]).double()
    expected = torch.nn.functional.interpolate(part, size, mode="nearest-exact")
    assert mask.is_contiguous()
    assert mask[..., 0].tolist() == expected[0, 0].tolist()


@pytest.mark.parametrize("side", [20, 57, 300])
def test_a_mask_lines_up_with_its_picture(side):
    rows, columns = np.mgrid[:240, :320]
    inside = ((rows - 110) ** 2 + (columns - 150) ** 2 < 70**2)[..., None]
    options = {"crop": (13, 27, 201, 250), "size": (side, side)}
    picture = saved(Image.fromarray(inside[..., 0]).convert("L"), "JPEG", quality=95)
    grey = tr.decode_image(picture, channels=1, **options)
    mask = tr.decode_image(png(7 * inside, "grey", 8), mask=True, **options)
    assert mask.unique().tolist() == [0, 7]
    assert grey[mask == 7].min() > 60 and grey[mask == 0].max() < 195  # A quarter of white.


def test_a_label_that_the_dtype_cannot_hold_is_refused_under_any_crop():
    data = png(np.array([[[1], [40_000]]]), "grey", 16)
    assert tr.decode_image(data, mask=True, dtype=torch.int32).tolist() == [[[1], [40_000]]]
    for dtype in torch.uint8, torch.int16:
        with pytest.raises(ValueError, match=r"label 40000.*dtype=torch\.int32"):
            tr.decode_image(data, mask=True, dtype=dtype, crop=(0, 0, 1, 1))


def test_colours_are_never_mixed_into_one_channel():
    colours = RNG.integers(256, size=(4, 5, 3))
    assert tr.decode_image(png(colours, "rgb", 8), mask=True).tolist() == colours.tolist()
    with pytest.raises(ValueError, match="would change its labels"):
        tr.decode_image(png(colours, "rgb", 8), mask=True, channels=1)
    thrice = png(LABELS.repeat(3, axis=2), "rgb", 8)
    assert tr.decode_image(thrice, mask=True, channels=1).tolist() == LABELS.tolist()


def test_a_damaged_mask_is_an_error():
    with pytest.raises(ValueError, match="Cannot decode"):
        tr.decode_image(png(LABELS, "grey", 8, size=(40, 41)), mask=True)
