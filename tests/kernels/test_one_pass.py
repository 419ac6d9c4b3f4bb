"""The one-pass parser, among records that it has to leave to the general one."""

import random
import struct
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import entry, example, feature, field, needs_native, python, varint
from torchrecords import _kernels as native
from torchrecords._containers.records import Records
from torchrecords._kernels import examples
from torchrecords._kernels.examples import Wanted

pytestmark = needs_native

WANTED = Wanted(1, b"ints", 3, 2), Wanted(1, b"into", 2, 1), Wanted(1, b"bytes", 1, 1)
USUAL = example(ints=[1, 300], other=7, into=0.5, bytes=b"abc")
_FIRST = entry("into", feature(2.5)) + entry("bytes", feature([b"x", b"y"]))
# Most are unusual only in their last entry, when two columns have their rows already.
UNUSUAL = {
    "another order": example(bytes=b"z", into=1.5, ints=[5]),
    "a key missing": example(ints=[5], bytes=b"z"),
    "no features": b"",
    "a key twice": field(1, _FIRST + entry("into", feature([3.5, 4.5]))),
    "two maps": field(1, _FIRST) + example(ints=[9]),
    "another kind": field(1, _FIRST + entry("ints", feature(0.25))),
    "no kind": field(1, _FIRST + entry("ints", b"")),
    "an empty list": field(1, _FIRST + entry("ints", field(3, b""))),
    "two lists": field(1, _FIRST + entry("ints", feature([1]) + feature([2]))),
    "two runs": field(1, _FIRST + entry("ints", field(3, field(1, b"\x01") * 2))),
    "packed, then not": field(1, _FIRST + entry("ints", field(3, field(1, b"\x01") + b"\x08\x02"))),
    "an unpacked float": field(1, entry("into", field(2, b"\x0d" + struct.pack("<f", 8)))),
    "the value first": field(1, _FIRST + field(1, field(2, feature([6])) + field(1, b"ints"))),
    "an unknown field": field(1, _FIRST + varint(9 << 3) + b"\x01"),
    "feature lists": example({"ints": [[1]]}, ints=[2]),
    "a run cut short": field(1, _FIRST + entry("ints", field(3, field(1, b"\x01\x80")))),
}


def parsed(kernels, payloads, wanted=WANTED):
    records = Records.of(payloads)
    result = kernels.parse_examples(records.buffer, records.starts, records.sizes, wanted)
    return result if isinstance(result, int) else [list(map(bytes, column)) for column in result]


@pytest.mark.parametrize("unusual", UNUSUAL.values(), ids=UNUSUAL)
def test_an_unusual_record_leaves_nothing_behind_in_its_neighbours_rows(unusual):
    payloads = [USUAL, unusual, USUAL, unusual, unusual, USUAL]
    assert parsed(native, payloads) == parsed(examples, payloads)


def test_more_keys_than_are_remembered_may_change_order_from_record_to_record():
    rng, keys = random.Random(0), [f"key{number}" for number in range(600)]
    orders = [keys, keys, keys[256:] + keys[:256], rng.sample(keys, 400), keys]
    payloads = [example(**{key: rng.randrange(1000) for key in order}) for order in orders]
    wanted = tuple(Wanted(1, key.encode(), 3) for key in keys[::2])
    assert parsed(native, payloads, wanted) == parsed(examples, payloads, wanted)


def test_threads_parse_side_by_side():
    batches = [[example(ints=[n] * 40, bytes=bytes(n)), USUAL] * 50 for n in range(8)]
    expected = [parsed(examples, batch) for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda batch: parsed(native, batch), batches * 30)) == expected * 30


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_kernels_leave_the_gil_off():
    code = f"""
import importlib.util as util, sys
util.module_from_spec(util.spec_from_file_location("_native", {native._native.__file__!r}))
print(sys._is_gil_enabled())
"""
    assert python("-c", code).stdout == "False\n"
