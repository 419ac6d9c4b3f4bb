"""Decoding only a crop's blocks."""

import numpy as np
import pytest
from PIL import Image

import torchrecords as tr
from tests.images.pictures import saved, scene
from tests.support import needs_native

pytestmark = needs_native

NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(101, 130, 3), dtype=np.uint8))


@pytest.fixture
def decoded(monkeypatch):
    """The number of pixels in each JPEG that libjpeg is given."""
    simplejpeg = pytest.importorskip("simplejpeg")
    sizes, decode = [], simplejpeg.decode_jpeg

    def counting(data, *arguments, **options):
        sizes.append(np.prod(simplejpeg.decode_jpeg_header(data)[:2]))
        return decode(data, *arguments, **options)

    monkeypatch.setattr(simplejpeg, "decode_jpeg", counting)
    return sizes


def boxes(count, height, width):
    rng = np.random.default_rng(0)
    yield from [(0, 0, 1, 1), (height - 1, width - 1, 1, 1), (16, 32, 16, 16)]
    for rows, columns in rng.integers(1, 50, (count, 2)):
        yield rng.integers(height - rows + 1), rng.integers(width - columns + 1), rows, columns


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("mode", "subsampling"), [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0), ("L", 2), ("CMYK", 0)]
)
@pytest.mark.parametrize(
    ("picture", "quality"), [(NOISE, 100), (NOISE, 60), (scene(101, 130), 90)], ids=["a", "b", "c"]
)
def test_a_crop_is_decoded_alone_to_the_pixels_of_the_whole(
    decoded, picture, quality, mode, subsampling, optimize, monkeypatch
):
    monkeypatch.setattr("PIL.ImageFile.MAXBLOCK", 1 << 20)  # Optimising needs room for all of it.
    options = {"quality": quality, "subsampling": subsampling, "optimize": optimize}
    data = saved(picture.convert(mode), "JPEG", **options)
    whole = tr.decode_image(data).numpy()
    for top, left, height, width in boxes(20, 101, 130):
        found = tr.decode_image(data, crop=(top, left, height, width)).numpy()
        assert np.array_equal(found, whole[top : top + height, left : left + width])
        assert decoded[-1] <= (height + 34) * (width + 34)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("side", [1, 3, 6, 12])
def test_a_reduced_scale_has_the_same_pixels_whether_or_not_blocks_are_left_out(
    subsampling, side, monkeypatch
):
    data = saved(NOISE, "JPEG", subsampling=subsampling)

    def crops():
        return [tr.decode_image(data, crop=b, size=(side, side)) for b in boxes(40, 101, 130)]

    alone = crops()
    monkeypatch.setattr("torchrecords._images.jpeg.cropped", lambda *_: None)
    assert np.array_equal(alone, crops())
