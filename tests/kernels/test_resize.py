"""The resizing kernel against its twin."""

import numpy as np
import pytest

from tests.support import needs_native
from torchrecords import _kernels as native
from torchrecords._kernels import resize

pytestmark = needs_native


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_the_resizing_twins_agree(channels, dtype):
    rng, white = np.random.default_rng(0), {"uint8": 255, "uint16": 65_535, "float32": 1}[dtype]
    for height, width, *size in rng.integers(1, 40, (40, 4)):
        whole = (white * 2 * rng.random((height + 1, width + 1, channels))).clip(max=white)
        ours, twins = np.zeros((2, *size, channels), dtype)
        native.resize_pixels(whole.astype(dtype)[1:, 1:], ours)
        resize.resize_pixels(whole.astype(dtype)[1:, 1:], twins)
        np.testing.assert_array_equal(ours, twins)


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((2, 2), np.uint8),
        np.zeros((0, 2, 3), np.uint8),
        np.zeros((2, 2, 4), np.uint8),
        np.zeros((2, 2, 3), np.uint16),
        np.zeros((2, 2, 3), np.uint8)[:, ::-1],
        np.zeros((2, 2, 4), np.uint8)[..., :3],
    ],
)
def test_pixels_in_another_layout_are_refused(pixels):
    with pytest.raises(ValueError, match="does not fit"):
        native.resize_pixels(pixels, np.zeros((2, 2, 3), np.uint8))
