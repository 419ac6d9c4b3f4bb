"""Any bytes decode, or fail cleanly, as any codec; and a second pass gets as far as the first."""

import io
from collections import defaultdict

import numpy as np

from tests.compressors import SEQUENTIAL
from tests.fuzz.support import in_memory
from tests.support import framed
from torchrecords._codecs.checkpoints import InflateScan
from torchrecords._codecs.compression import CODECS, block_codecs_fitting, magic_of
from torchrecords._codecs.inflated import Inflated

NAMES = list(SEQUENTIAL)
MOST = 1 << 20


def check(data):
    codec, stored = CODECS[NAMES[sum(data[:1]) % len(NAMES)]], data[1:]
    assert {magic_of(stored), *block_codecs_fitting(stored)} <= {"", *CODECS}
    sections = defaultdict(io.BytesIO)
    scan = InflateScan(in_memory(stored), codec, sections)
    plain = scan.read(0, MOST)
    if len(plain) < MOST:
        scan.finish()
        arrays = {name: np.frombuffer(file.getvalue(), np.uint8) for name, file in sections.items()}
        again = Inflated(in_memory(stored), codec, scan.size, len(stored), arrays)
        assert again.read(0, MOST) == plain


def seeds():
    plain = framed(b"first", b"", b"abc" * 50)
    return [
        bytes([number]) + SEQUENTIAL[name](plain) * times
        for number, name in enumerate(NAMES)
        for times in (1, 2)
    ]
