"""A JPEG is refused, or decoded, whatever the crop and whichever library decodes it."""

import re

import numpy as np
import pytest
from PIL import Image, ImageFile

import torchrecords as tr
from tests.images.pictures import every_jpeg, saved

NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8))
JPEGS = every_jpeg() | {
    "noise.jpg": saved(NOISE, "JPEG"),
    "noise-progressive.jpg": saved(NOISE, "JPEG", progressive=True),
    "noise-restarts.jpg": saved(NOISE, "JPEG", restart_marker_blocks=1),
    "noise-both.jpg": saved(NOISE, "JPEG", progressive=True, restart_marker_blocks=2),
}
REQUESTS = [{}, {"crop": (0, 0, 8, 8)}, {"crop": (24, 40, 8, 8), "channels": 1}, {"size": (4, 4)}]
END = b"\xff\xd9"


@pytest.fixture
def verdicts(monkeypatch):
    """A function that gives the set of a file's verdicts, with simplejpeg and without."""

    def verdict(data, request, has_simplejpeg):
        monkeypatch.setattr("torchrecords._images.jpeg.is_installed", lambda _: has_simplejpeg)
        try:
            tr.decode_image(data, **request)
        except ValueError as error:
            assert "Cannot decode" in str(error)
            return "refused"
        return "decoded"

    pytest.importorskip("simplejpeg")
    return lambda data: {verdict(data, {}, False), *(verdict(data, r, True) for r in REQUESTS)}


def restarts_in(data):
    return [found.start() for found in re.finditer(rb"\xff[\xd0-\xd7]", data)]


@pytest.mark.parametrize("name", sorted(JPEGS))
def test_a_jpeg_that_was_cut_short_and_given_a_new_end_is_refused(name, verdicts):
    data = JPEGS[name]
    assert verdicts(data) == {"decoded"}
    last_scan, end = data.rindex(b"\xff\xda") + 14, data.rindex(END)
    for size in [last_scan, (last_scan + end) // 2, end - 30]:
        assert verdicts(data[:size] + END) == {"refused"}


@pytest.mark.parametrize("name", ["noise-restarts.jpg", "noise-both.jpg"])
def test_a_jpeg_that_lacks_whole_restart_intervals_is_refused(name, verdicts):
    data = JPEGS[name]
    *_, first, second, last = restarts_in(data)
    assert verdicts(data[:last] + END) == {"refused"}
    assert verdicts(data[:first] + data[second:]) == {"refused"}


def test_a_harmless_warning_does_not_hide_a_later_loss(verdicts):
    data = JPEGS["noise-restarts.jpg"]
    first, *_, last = restarts_in(data)
    padded = data[:first] + bytes(20)
    assert verdicts(padded + data[first:]) == {"decoded"}
    assert verdicts(padded + data[first : last - 40] + data[last:]) == {"refused"}


def test_an_undefined_code_in_a_progressive_jpeg_is_refused(verdicts):
    data = JPEGS["progressive.jpg"]
    start = data.index(b"\xff\xda") + 14
    assert verdicts(data[:start] + b"\xff\0\0" + data[start:]) == {"refused"}


def test_pillows_leniency_changes_no_verdict(verdicts, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert verdicts(JPEGS["noise.jpg"][:-2] + b"\xff\x02\0\2" + END) == {"refused"}


@pytest.mark.parametrize("name", ["noise.jpg", "grey.jpg", "cmyk.jpg", "noise-both.jpg"])
def test_any_damage_has_one_verdict(name, verdicts):
    data, seen = JPEGS[name], set()
    tables = data.index(b"\xff\xc4")  # The size, which the crops must fit, comes before them.
    for at in np.random.default_rng(0).integers(tables, len(data), 40):
        for replacement in [b"", b"\xff", bytes([data[at] ^ 16])]:
            found = verdicts(data[:at] + replacement + data[at + 1 :])
            assert len(found) == 1, (at, replacement)
            seen |= found
    assert seen == {"decoded", "refused"}
