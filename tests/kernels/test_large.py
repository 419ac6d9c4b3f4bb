"""Frames whose large value is read straight into a bytes object."""

import os
import random

import numpy as np
import pytest

from tests.support import example, flip, framed, needs_native
from torchrecords import _kernels as native
from torchrecords._kernels import large

pytestmark = needs_native

TO_BYTES = bytes([1, 1, 2, 1, 1])
IMAGE = random.Random(0).randbytes(40_000)


@pytest.fixture(params=[native, large], ids=["native", "twin"])
def read(request, tmp_path):
    """Writes the payloads, damages one byte if asked, and gives the values with their starts."""

    def read(payloads, path=TO_BYTES, verify=True, damage=None, stamp_off_by=0):
        (name := tmp_path / "frames").write_bytes(framed(*payloads))
        if damage is not None:
            flip(name, damage % name.stat().st_size)
        sizes = np.array([len(payload) + 16 for payload in payloads], np.int64)
        starts, out = np.cumsum(sizes) - sizes, np.zeros(sizes.sum(), np.uint8)
        with open(name, "rb") as file:
            time = os.fstat(file.fileno()).st_mtime_ns + stamp_off_by
            files = np.array([[file.fileno(), sizes.sum(), time]])
            arguments = files, 0 * sizes, starts, sizes, starts, out, path, verify
            values = request.param.read_large_frames(*arguments)
        for start, value in (values or {}).items():
            out[start : start + len(value)] = np.frombuffer(value, np.uint8)
        assert values is None or out.tobytes() == name.read_bytes()
        return values and list(values.values())

    if read([]) is None:
        pytest.skip("this build or processor has no CRC instruction")
    return read


def test_payloads_of_every_length_around_the_checksums_strides_are_sound(read):
    payloads = [IMAGE[:size] for edge in (16_384, 18_432) for size in range(edge, edge + 20)]
    small = [IMAGE[:size] for size in (0, 1, 4079, 4080, 4081, 4084, 4085, 6143, 6144, 16_383)]
    assert read(small + payloads, b"") == payloads


def test_the_first_large_value_of_each_example_comes_apart(read):
    payloads = [
        example(image=IMAGE),
        example(id=1, image=[b"small", IMAGE[1:], IMAGE], mask=IMAGE[2:], label=2),
        example(id=2, image=b"small"),
    ]
    assert read(payloads) == [IMAGE, IMAGE[1:]]


@pytest.mark.parametrize(
    "payload",
    [
        example(before=IMAGE[:5000], image=IMAGE),
        example(tokens=[300] * 10_000),
        example(words=[b"word"] * 5000),
        example({"frames": [IMAGE]}),
        b"\x7b" + example(image=IMAGE) + b"\x7c",
        example(image=IMAGE)[:-1],
        IMAGE,
    ],
    ids=["too far in", "numbers", "many", "feature list", "in a group", "cut short", "no Example"],
)
def test_other_large_records_stay_whole(read, payload):
    assert read([payload]) == {}


@pytest.mark.parametrize("damage", [0, 9, 20, 60, 3000, 5000, 39_000, -8, -1])
def test_damage_anywhere_is_left_to_an_ordinary_read(read, damage):
    assert read([example(id=1, image=IMAGE, label=2)], damage=damage) is None


def test_without_verify_a_damaged_value_comes_as_it_is(read):
    (value,) = read([IMAGE], b"", verify=False, damage=12)
    assert value == bytes([IMAGE[0] ^ 1]) + IMAGE[1:]


def test_a_file_with_another_time_stamp_is_left_to_an_ordinary_read(read):
    assert read([IMAGE], b"", stamp_off_by=1) is None
