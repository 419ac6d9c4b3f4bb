"""Any bytes are refused with a ValueError or decode to their header's size, whole or cropped."""

import warnings

import numpy as np

from tests.images.pictures import chunk, every_picture
from torchrecords._images.decode import ELEMENTS, decode, open_picture
from torchrecords._images.picture import Box
from torchrecords._images.png import SIGNATURE

MOST_PIXELS = 100_000  # Larger pictures only slow the fuzzer down.


def check(data):
    channels, element = len(data) % 5 or None, ELEMENTS[len(data) % 3]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's, about metadata and sizes.
            picture = open_picture(_with_checksums(data))
            height, width = picture.height, picture.width
            if height * width > MOST_PIXELS:
                return
            box = Box(height // 5, width // 3, (height + 2) // 3, (width + 1) // 2)
            requests = [(box,), (box, (1, 2)), ()]
            results = [_decoded(picture, channels, element, *request) for request in requests]
    except ValueError as error:
        _require_clause(error)
        return
    if any(result is None for result in results):
        assert all(result is None for result in results), "the verdict depends on the crop"
        return
    part, small, whole = results
    assert (whole.shape, whole.dtype) == ((height, width, channels or whole.shape[2]), element)
    assert np.array_equal(part, box.cut(whole))
    assert 1 <= small.shape[0] <= box.height and min(2, box.width) <= small.shape[1] <= box.width


def _decoded(*arguments):
    try:
        return decode(*arguments)
    except ValueError as error:
        return _require_clause(error)


def _require_clause(error):
    assert type(error) is ValueError and str(error).startswith(("the ", "a ", "it "))


def _with_checksums(data):
    """A fuzzer cannot guess a PNG's CRCs."""
    if not data.startswith(SIGNATURE):
        return data
    mended, at = SIGNATURE, len(SIGNATURE)
    while (end := at + 8 + int.from_bytes(data[at : at + 4], "big")) + 4 <= len(data):
        mended += chunk(data[at + 4 : at + 8], data[at + 8 : end])
        at = end + 4
    return mended + data[at:]


def seeds():
    return list(every_picture().values())
