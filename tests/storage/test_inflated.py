import gzip
import random
import zlib

import numpy as np
import pytest

import torchrecords as tr
from tests.support import COMPRESS, everything, flip, ids, needs_native, noise, numbered, source_of

MIB = 1 << 20


def inflated_bytes(dataset):
    return source_of(dataset).meter.inflated


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_read_inflates_from_the_nearest_checkpoint_at_any_bit_offset(tmp_path, compression):
    data = noise(20 * MIB)
    (tmp_path / "data").write_bytes(
        zlib.compress(data, 1) if compression == "ZLIB" else gzip.compress(data, 1)
    )
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", 1024)
    index = source_of(dataset).shard(0).index
    points = index.sections["checkpoints"].view("<i8").reshape(-1, 4)
    assert set(points[1:, 2]) == set(range(8))
    assert sum(map(len, index.sections.values())) < len(data) / 10
    for plain in reversed(points[:, 0] // 1024):
        before, number = inflated_bytes(dataset), min(plain + 70, len(dataset) - 1)
        assert dataset[number] == data[number * 1024 :][:1024]
        assert inflated_bytes(dataset) - before < MIB


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_reads_cross_many_streams_and_empty_ones(tmp_path, compression, kernels):
    rng, data, streams, at = random.Random(0), noise(3 * MIB), [], 0
    while at < len(data):
        size = rng.choice([0, 1, 5000, 65536, 700_000])
        streams.append(COMPRESS[compression](data[at : at + size]))
        at += size
    (tmp_path / "data").write_bytes(b"".join(streams))
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", 90_000, hop_bytes=70_001)
    for number in rng.sample(range(len(dataset)), len(dataset)):
        assert dataset[number] == data[number * 70_001 :][:90_000]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["samples", "batches", "stream"])
def test_reading_in_order_inflates_each_byte_once(tmp_path, how, kernels):
    dataset = numbered(tmp_path / "data", 300, compression="GZIP", filler=10_000)
    batches = {
        "samples": (dataset[number] for number in range(300)),
        "batches": (dataset.read_batch(range(at, at + 30)) for at in range(0, 300, 30)),
        "stream": tr.IterableRecordDataset(dataset, 7, window_bytes=MIB),
    }[how]
    assert ids(batches) == list(range(300))
    assert inflated_bytes(dataset) == len(gzip.decompress((tmp_path / "data").read_bytes()))


@needs_native
def test_random_reads_of_large_compressed_files_warn_once(tmp_path):
    (tmp_path / "data").write_bytes(gzip.compress(noise(9 * MIB), 1))
    dataset = tr.FixedLengthRecordDataset(tmp_path / "data", 1024)
    with pytest.warns(UserWarning, match='shuffle="window".*cache_dir') as told:
        for number in np.random.default_rng(0).integers(len(dataset), size=100):
            dataset[number]
    assert len(told) == 1


def test_bytes_altered_after_indexing_are_not_delivered(tmp_path):
    (path := tmp_path / "data").write_bytes(gzip.compress(noise(200_000), 0))
    tr.build_index(path, fixed_length=True)
    flip(path, 100_000)
    dataset = tr.FixedLengthRecordDataset(path, 1000)
    assert dataset[0] == noise(200_000)[:1000]
    with pytest.raises(
        tr.CorruptRecordError, match=r"record 65 at byte 65,000: .*not what was indexed"
    ):
        everything(dataset)


def test_cache_dir_keeps_one_plain_copy_and_follows_changes(tmp_path):
    options = {"compression": "GZIP", "filler": 100, "cache_dir": tmp_path / "copies", "mmap": True}
    dataset = numbered(tmp_path / "data", 100, **options)
    filled = inflated_bytes(dataset)
    assert (ids([dataset.read_batch([99, 3])]), inflated_bytes(dataset)) == ([99, 3], filled)
    assert dataset.locate(0).path == str(tmp_path / "data")
    later = tr.TFRecordDataset(tmp_path / "data", cache_dir=tmp_path / "copies")
    assert (len(everything(later)), inflated_bytes(later)) == (100, 0)
    assert ids([numbered(tmp_path / "data", 100, start=5, **options)[0]]) == [5]
