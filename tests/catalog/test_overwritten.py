"""An index that is truncated or overwritten while it is mapped, and a file that grows meanwhile."""

import os
import pickle
import threading
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import everything, framed, noise, write

PAYLOADS = [b"%08d" % number for number in range(40_000)]


def overwrite(path, data, at=0):
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(data)


def shift_offsets(path):
    """Each entry becomes the next record's, which is as long and has sound checksums."""
    overwrite(path, path.read_bytes()[1008:], at=1000)


def move_and_replace_contents(path):
    moved = path.rename(path.with_name("moved"))
    moved.write_bytes(moved.read_bytes()[8:] + bytes(8))


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut within its last page": lambda path: os.truncate(path, path.stat().st_size - 12),
    "copied over itself": lambda path: path.write_bytes(path.read_bytes()),
    "shifted": shift_offsets,
    "moved and shifted": move_and_replace_contents,
    "deleted": os.unlink,
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("built", ["ahead", "on opening"])
def test_records_stay_right_whatever_is_done_to_their_index(tmp_path, cache, built, change):
    path = write(tmp_path / "data", PAYLOADS)
    index = Path(tr.build_index(path)[0]) if built == "ahead" else None
    dataset, located = tr.TFRecordDataset(path), tr.TFRecordDataset(path)
    assert located.locate(0).offset == 0
    CHANGES[change](index or next(cache.glob("*.index")))
    assert dataset.read_batch([30_000, 39_998]) == [PAYLOADS[30_000], PAYLOADS[39_998]]
    assert located.locate(39_999).offset == 24 * 39_999


def test_checkpoints_that_are_truncated_are_made_again(tmp_path):
    payloads = [noise(10_000, seed) for seed in range(300)]
    path = write(tmp_path / "data", payloads, "GZIP")
    index = tr.build_index(path)[0]
    dataset = tr.TFRecordDataset(path)
    os.truncate(index, 0)
    assert dataset[299] == payloads[299]


def test_a_worker_survives_the_truncation_of_an_index(tmp_path):
    """Each worker has a handler of SIGBUS from torch."""
    path = write(tmp_path / "data", PAYLOADS)
    index = tr.build_index(path)[0]
    dataset = tr.TFRecordDataset(path)
    os.truncate(index, 0)
    assert list(DataLoader(dataset, None, sampler=[30_000], num_workers=1)) == [PAYLOADS[30_000]]


def test_records_are_read_while_their_index_is_copied_over_and_over(tmp_path):
    path, done = write(tmp_path / "data", PAYLOADS), threading.Event()
    index = Path(tr.build_index(path)[0])
    dataset, content = tr.TFRecordDataset(path), index.read_bytes()

    def keep_copying():
        while not done.wait(0.005):
            index.write_bytes(content)

    copier = threading.Thread(target=keep_copying)
    copier.start()
    try:
        for first in range(200):
            assert dataset.read_batch(range(first, 40_000, 200)) == PAYLOADS[first::200]
    finally:
        done.set()
        copier.join()


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_a_pickled_dataset_reads_a_file_that_has_grown_since(tmp_path, compression, scans):
    path = write(tmp_path / "data", PAYLOADS[:900], compression)
    pickled = pickle.dumps(tr.TFRecordDataset(path))
    with open(path, "ab") as file:
        file.write(framed(b"one more"))
    assert everything(pickle.loads(pickled)) == PAYLOADS[:900]
    assert scans == ["data"]
