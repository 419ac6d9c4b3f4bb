"""The C kernels against their twins. CI also runs this folder under the sanitizers."""

import os
import random
import sys
import zlib

import numpy as np
import pytest

from tests.fuzz.support import exact
from tests.support import entry, example, field, needs_native, varint
from torchrecords import _kernels as native
from torchrecords._containers.records import Records
from torchrecords._kernels import examples, keys, permutation, ranges
from torchrecords._kernels.examples import Wanted

pytestmark = needs_native


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("parse", [native.parse_examples, examples.parse_examples])
@pytest.mark.parametrize("most_bits", [7, 14, 21, 28, 29, 64])
@pytest.mark.parametrize("after", [b"", b"\xff" * 70, b"\x01" * 70], ids=len)  # Vectors look there.
def test_varints_of_every_width_decode_at_every_alignment(parse, most_bits, after):
    rng = random.Random(most_bits)
    for count in range(90):
        values = [rng.getrandbits(rng.randint(1, most_bits)) for _ in range(count)]
        record = example(x=values)
        data = exact(record + after)
        ((flat, counts, _),) = parse(data, ints(0), ints(len(record)), (Wanted(1, b"x", 3),))
        assert np.frombuffer(flat, np.uint64).tolist() == values
        assert np.frombuffer(counts, np.int64).tolist() == [count]


@pytest.mark.parametrize("parse", [native.parse_examples, examples.parse_examples])
def test_a_run_of_varints_that_ends_mid_value_is_malformed(parse):
    for count in range(40):
        data = exact(field(1, entry("x", field(3, field(1, varint(300) * count + b"\x80")))))
        assert parse(data, ints(0), ints(len(data)), (Wanted(1, b"x", 3),)) == 0


@pytest.mark.parametrize("parse", [native.parse_examples, examples.parse_examples])
@pytest.mark.parametrize(("depth", "sound"), [(100, True), (101, False), (100_000, False)])
def test_groups_nest_up_to_the_limit(parse, depth, sound):
    data = exact(b"\x7b" * depth + b"\x7c" * depth + example(x=1))
    assert isinstance(parse(data, ints(0), ints(len(data)), (Wanted(1, b"x", 3),)), list) == sound


@pytest.mark.parametrize("find_keys", [native.find_keys, keys.find_keys])
def test_each_key_and_kind_is_found_at_its_first_record(find_keys):
    payloads = [example(a=1, b=None), example({"a": [b"x", None, 0.5]}, a=2, b=b"y"), b"\x08\x01"]
    records = Records.of(payloads)
    assert find_keys(records.buffer, records.starts[:2], records.sizes[:2]) == {
        (1, b"a", 3): 0,
        (1, b"b", 0): 0,
        (1, b"b", 1): 1,
        (2, b"a", 1): 1,
        (2, b"a", 2): 1,
    }
    assert find_keys(records.buffer, records.starts, records.sizes) == 2


def test_a_thousand_similar_keys_in_any_order_are_told_apart():
    keys = [f"{prefix}{n}" for prefix in ("", "steps/observation/image_") for n in range(500)]
    shuffled = random.Random(0).sample(list(enumerate(keys)), len(keys))
    data = exact(example(**{key: number for number, key in shuffled}))
    wanted = tuple(Wanted(1, key.encode(), 3) for key in keys)
    columns = native.parse_examples(data, ints(0), ints(len(data)), wanted)
    assert [np.frombuffer(flat, np.int64).item() for flat, _, _ in columns] == list(range(1000))


@pytest.mark.parametrize("kernels", [native, ranges])
@pytest.mark.parametrize("count", [0, 1, 40, 3000])  # The largest goes through io_uring.
@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("mapped", ["none", "one", "both"])
def test_ranges_land_at_their_targets(kernels, count, cached, mapped, tmp_path):
    rng = np.random.default_rng(count)
    sources = [rng.bytes(50_000), rng.bytes(50_000)]
    which, sizes = np.sort(rng.integers(2, size=count)), rng.integers(90, size=count)
    starts, order = rng.integers(49_000, size=count), rng.permutation(count)
    starts[1::2] = (starts + sizes)[: count - 1 : 2]
    targets = np.empty(count, np.int64)
    targets[order] = np.cumsum(sizes[order]) - sizes[order]
    expected = [sources[w][a : a + n] for w, a, n in zip(which, starts, sizes, strict=True)]
    files = []
    for number, source in enumerate(sources):
        (tmp_path / str(number)).write_bytes(source)
        descriptor = os.open(tmp_path / str(number), os.O_RDONLY)
        files.append([descriptor, len(source), os.fstat(descriptor).st_mtime_ns])
        if not cached and hasattr(os, "posix_fadvise"):
            os.fsync(descriptor)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    read, copied = np.zeros((2, sizes.sum()), np.uint8)
    first, second = (native.Mapping(descriptor, size) for descriptor, size, _ in files)
    mappings = {"none": (), "one": (None, second)}.get(mapped, (first, second))
    arguments = np.array(files), which, starts, sizes, targets, read, mappings
    assert kernels.read_ranges(*arguments) == (-1, 0)
    kernels.copy_ranges(sources, which, starts, sizes, targets, copied)
    assert read.tobytes() == copied.tobytes() == b"".join(expected[i] for i in order)
    assert kernels.split_bytes(copied, targets, sizes) == expected
    if sys.platform == "win32":  # It lets nobody truncate a file that is mapped.
        arguments = arguments[:6]
        del first, second, mappings
    if count > 1:
        os.truncate(tmp_path / "1", 100)
        assert kernels.read_ranges(*arguments) == (1, 0)
    for descriptor, _, _ in files:
        os.close(descriptor)


@pytest.mark.parametrize(
    ("which", "start", "size", "target"),
    [
        (1, 0, 1, 0),
        (-1, 0, 1, 0),
        (0, -1, 1, 0),
        (0, 0, -1, 0),
        (0, 8, 1, 0),
        (0, 0, 1, 8),
        (0, 2**63 - 1, 2, 0),
    ],
)
def test_ranges_outside_their_buffers_are_refused(which, start, size, target):
    with pytest.raises(ValueError, match="does not fit"):
        native.copy_ranges(
            [bytes(8)], *map(ints, (which, start, size, target)), np.zeros(8, np.uint8)
        )


def test_other_kernels_refuse_what_does_not_fit():
    key = np.zeros(6, np.uint64)
    for call in (
        lambda: native.split_bytes(b"abc", ints(2), ints(2)),
        lambda: native.split_bytes(b"abc", ints(0, 1), ints(1)),
        lambda: native.parse_examples(b"abc", ints(0), ints(4), ()),
        lambda: native.parse_examples(b"", ints(0), ints(0), (Wanted(1, b"x", 4),)),
        lambda: native.seal_frames(np.zeros(16, np.uint8), ints(17)),
        lambda: native.hash_ranges(b"abc", ints(2), ints(2), key[:1]),
        lambda: native.hash_ranges(b"abc", ints(0), ints(2), key[:0]),
        lambda: native.shuffle_in_place(ints(5), ints(5), key[:1], ints(1), ints(0)),
        lambda: native.shuffle_in_place(ints(1), ints(5), key[:2], ints(1), ints(0)),
        lambda: native.shuffle_in_place(ints(1), ints(5), key[:1], ints(1), ints(64)),
        lambda: native.shuffle_in_place(ints(3), ints(5), key[:1], ints(3), ints(0)),
        lambda: native.shuffle_in_place(ints(0), ints(5), key[:1], ints(0), ints(0)),
        lambda: native.mix_in_place(ints(0, 1), ints(3), key[:1]),
        lambda: native.mix_in_place(ints(0, 1), ints(1), key[:1]),
        lambda: native.mix_in_place(ints(0, 1), ints(1, 1), key[:1]),
        lambda: native.permute_in_place(ints(2000), 2000, key),
        lambda: native.permute_in_place(ints(1), 2000, key[:5]),
    ):
        with pytest.raises(ValueError, match="does not fit"):
            call()


@pytest.mark.parametrize("size", [1, 2, 1025, 4096, 100_003, 2**40 + 1, 2**62 + 5])
def test_the_permutations_agree(size):
    rng = np.random.default_rng(0)
    key, ours = rng.integers(2**64, size=6, dtype=np.uint64), rng.integers(size, size=1003)
    twins = ours.copy()
    native.permute_in_place(ours, size, key)
    permutation.permute_in_place(twins, size, key)
    assert ours.tolist() == twins.tolist()


def test_the_shuffles_of_groups_agree():
    sizes, keys = ints(0, 1, 2, 900, 0, 97), np.arange(6, dtype=np.uint64) << np.uint64(60)
    ours, twins = np.arange(1000), np.arange(1000)
    native.mix_in_place(ours, sizes, keys)
    permutation.mix_in_place(twins, sizes, keys)
    assert ours.tolist() == twins.tolist() != sorted(ours)
    assert sorted(ours[3:903]) == list(range(3, 903))


def test_the_stratified_permutations_agree():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 2 ** rng.integers(1, 63, 5000), endpoint=True)
    keys, depths = rng.integers(2**64, size=5000, dtype=np.uint64), rng.integers(20, size=5000)
    periods = rng.integers(1, 2 ** rng.integers(1, 20, 5000))
    for given in [(sizes, keys, periods, depths), (ints(1000), keys[:1], ints(6), ints(5))]:
        whole, place = np.divmod(rng.integers(given[0], size=5000), given[2])
        ours = (whole << permutation.period_bits(given[2])) + place
        twins = ours.copy()
        native.shuffle_in_place(ours, *given)
        permutation.shuffle_in_place(twins, *given)
        assert ours.tolist() == twins.tolist()


def test_the_inflater_stops_where_blocks_end():
    deflater = zlib.compressobj()
    first = deflater.compress(b"a" * 1000) + deflater.flush(zlib.Z_FULL_FLUSH)
    data, inflater = (
        first + deflater.compress(b"b" * 10) + deflater.flush(),
        native.BlockInflater(15),
    )
    plain, used, stops = b"", 0, []
    while used < len(data):
        piece, taken, state = inflater.inflate(data[used:], 4096)
        plain, used = plain + piece, used + taken
        stops.append((len(plain), used, state))
    assert (1000, len(first), 0) in stops
    assert stops[-1] == (1010, len(data), -2)
