"""The parser of Examples and SequenceExamples."""

import json

import numpy as np

from tests.fuzz.support import exact
from tests.support import ORACLE, example
from torchrecords import _kernels as native
from torchrecords._containers.records import Records
from torchrecords._errors import RowError
from torchrecords._kernels import examples, keys
from torchrecords._kernels.arrays import offsets_of
from torchrecords._schemas.example import ExampleDecoder
from torchrecords._schemas.spec import Feature

KEYS = (b"x", b"s", b"", b"a key of some length")
WANTED = [
    examples.Wanted(section, key, kind, 2)
    for section in (1, 2)
    for key in KEYS
    for kind in (1, 2, 3)
]
# The one-pass parser runs only where every column is in the context, under a key of its own.
ONE_PASS = [
    tuple(examples.Wanted(1, key, 1 + (turn + n) % 3, 2) for n, key in enumerate(KEYS))
    for turn in range(3)
]
AFTER = b"", b"\xff" * 64, bytes(64)  # Varints take vector instructions where bytes follow them.
BETWEEN_RECORDS = b"\xfe\xfe"
DECODERS = [
    ExampleDecoder(
        {"x": Feature("int8", (None, 2))}, {"s": Feature("int64", (2,), default=[0, 0])}
    ),
    ExampleDecoder({"x": Feature("float16", (2,), default=[1, 2])}, {"s": Feature(str, (None,))}),
    ExampleDecoder({"x": Feature("int16", (None,), raw=True)}, {}),
]


def check(data):
    """The kernels agree, and the layer above them raises nothing but its own error."""
    records = Records(exact(data), np.array([0, 0]), np.array([len(data)] * 2))
    _compare(records, tuple(WANTED[len(data) % 5 :: 1 + len(data) % 4]))
    # It remembers the previous record's keys, and takes back half a row when it gives up.
    sizes = np.array([len(piece) for piece in data.split(BETWEEN_RECORDS)])
    starts = offsets_of(sizes + len(BETWEEN_RECORDS))[:-1]
    for wanted, after in zip(ONE_PASS, AFTER[len(data) % 3 :] + AFTER, strict=False):
        _compare(Records(exact(data + after), starts, sizes), wanted)
    ranges = records.buffer, records.starts, records.sizes
    assert native.find_keys(*ranges) == keys.find_keys(*ranges)
    try:
        DECODERS[len(data) % 3](records)
    except RowError as error:
        assert error.row == 0


def _compare(records, wanted):
    others = set(), set()
    for parse, sections in zip(
        (native.parse_examples, examples.parse_examples), others, strict=True
    ):
        parsed = parse(records.buffer, records.starts, records.sizes, wanted, sections)
    assert isinstance(parsed, int) or others[0] == others[1]
    results = [
        parse(records.buffer, records.starts, records.sizes, wanted)
        for parse in (native.parse_examples, examples.parse_examples)
    ]
    ours, twins = (r if isinstance(r, int) else [list(map(bytes, c)) for c in r] for r in results)
    assert ours == twins


def seeds():
    cases = json.loads((ORACLE / "examples.json").read_text())["cases"]
    payloads = [bytes.fromhex(payload) for case in cases for payload in case["payloads"]]
    long = [7**n % 2 ** (n % 29) for n in range(60)]
    payloads += [example(x=long), example({"s": [long, [-1] * 3]}, **{KEYS[3].decode(): 1})]
    usual = example(x=long[:9], other=1, s=[b"a", b""], **{"": [0.5]})
    others = [usual, example(s=b"b", x=[1, 2**40]), example(x=3, s=0.5), usual + example(x=4)]
    return payloads + [BETWEEN_RECORDS.join([usual, other, usual]) for other in others]
