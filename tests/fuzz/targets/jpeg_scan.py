"""The kernel that crops a JPEG's scan agrees with its twin, on any tables and any bits."""

from tests.fuzz.support import exact
from tests.images.pictures import saved, scene
from torchrecords import _kernels as native
from torchrecords._images.jpeg_header import Header
from torchrecords._kernels import jpeg_scan

LAYOUTS = [b"\0\0", b"\0\0\1\x11\2\x11", b"\0\0" * 4 + b"\1\x11\2\x11", b"\3\x32"]


def check(data):
    """Four bytes choose the layout, the crop and the size of the tables. The scan follows those."""
    if len(data) < 4:
        return
    top, left, height, width = (data[1] >> shift & 1 for shift in range(4))
    units = top, left, top + height + 1, left + width + 1
    end = 4 + int.from_bytes(data[2:4], "big")
    arguments = exact(data[end:]), data[4:end], LAYOUTS[data[0] % 4], (3, 3), units
    assert native.crop_scan(*arguments) == jpeg_scan.crop_scan(*arguments)


def seeds():
    colour, found = scene(24, 24), []
    jpegs = [
        (0, saved(colour.convert("L"), "JPEG", quality=100)),
        (1, saved(colour, "JPEG", subsampling=0, optimize=True)),
        (2, saved(scene(48, 48), "JPEG", quality=30, optimize=True)),
    ]
    for layout, jpeg in jpegs:
        header = Header(jpeg)
        rest = len(header.tables).to_bytes(2, "big") + header.tables + jpeg[header.blocks_at :]
        found += [bytes([layout, crop]) + rest for crop in (0, 3, 6, 15)]
    return found
