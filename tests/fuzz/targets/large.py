"""Finding and checking a large value in a frame."""

import os
import tempfile

import numpy as np

from tests.support import entry, example, field, framed
from torchrecords import _kernels as native
from torchrecords._kernels import large

PATHS = b"", b"\x01", b"\x01\x01\x02\x01\x01"
# A fuzzer's inputs are short, so these bytes stand for long runs.
RUNS = {b"\xfd": b"y" * 1000, b"\xfe": b"x" * 17_000}
_MOST_RUNS = 6


def check(data):
    """The kernels agree, and the values fill the holes. The first byte says how to damage it."""
    damage, payload = sum(data[:1]), data[1:]
    for mark, run in RUNS.items():
        payload = payload.replace(mark, run, _MOST_RUNS)
    frame = bytearray(framed(payload))
    if damage >= 128:
        frame[(damage - 128) ** 2 % len(frame)] ^= 1
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(frame)
        files = np.array([[file.fileno(), len(frame), os.fstat(file.fileno()).st_mtime_ns]])
        ranges = [np.array([number]) for number in (0, 0, len(frame), 0)]
        for path in PATHS:
            for verify in (False, True):
                ours, twins = np.zeros((2, len(frame)), np.uint8)
                values = native.read_large_frames(files, *ranges, ours, path, verify)
                expected = large.read_large_frames(files, *ranges, twins, path, verify)
                assert values == expected or (verify and values is None)  # See the twin.
                for start, value in (values or {}).items():
                    ours[start : start + len(value)] = np.frombuffer(value, np.uint8)
                assert values is None or ours.tobytes() == frame


def seeds():
    image = entry("image", field(1, field(1, RUNS[b"\xfe"])))
    payloads = [
        field(1, image),
        example(id=1, image=RUNS[b"\xfe"], label=2),
        example(boxes=[RUNS[b"\xfd"]] * 4, image=[b"", RUNS[b"\xfe"]] * 2),
        example(id=1) + b"\x08\x01" + field(1, image),
        example(id=1),
    ]
    for mark, run in RUNS.items():
        payloads = [payload.replace(run, mark) for payload in payloads]
    return [bytes([damage]) + payload for payload in payloads for damage in (0, 140, 250)]
