"""Megatron's `.idx` file."""

import numpy as np

from tests.containers.megatrons import pair
from tests.fuzz.support import exact
from torchrecords._containers.megatron import read_index
from torchrecords._errors import CorruptRecordError


def check(data):
    """An index is refused, or its documents lie end to end and have their sequences' tokens."""
    try:
        index = read_index("fuzz", exact(data), lambda fraction: None)
    except CorruptRecordError as error:
        assert str(error).isprintable()
        return
    starts, sizes = index.extents(np.arange(len(index.boundaries) - 1))
    assert [0, *(starts + sizes)] == [*starts, index.size]
    lengths, boundaries = index.lengths.tolist(), index.boundaries.tolist()
    for document, size in enumerate(sizes.tolist()):
        tokens = sum(lengths[boundaries[document] : boundaries[document + 1]])
        assert 0 <= size == tokens * index.dtype.itemsize


def seeds():
    return [pair([])[1], pair([[[1, 2]], [], [[3], []]])[1], pair([[[1]], [[2, 3]]], "int64")[1]]
