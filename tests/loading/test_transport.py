"""Batches from workers: what arrives, whose it is, and what a dead worker leaves behind."""

import collections
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import torchrecords as tr
from tests.support import documents, numbered, plain, python

ROW = 4096  # Numbers in a record: 32 KiB, half of what a pipe holds.
Pair = collections.namedtuple("Pair", "first second")
needs_memfd = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="finds files by its name")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


class Tagged(torch.Tensor):
    pass


@pytest.fixture
def numbers(tmp_path):
    values = np.arange(120 * ROW).reshape(-1, ROW)
    values.tofile(tmp_path / "data")
    return values


@pytest.fixture
def rows(tmp_path, numbers):
    return tr.FixedLengthRecordDataset(tmp_path / "data", 8 * ROW, dtype="<i8")


def make_loader(rows, **options):
    return tr.RecordLoader(tr.IterableRecordDataset(rows, 6), **options)


def awkward_values():
    grid = torch.arange(24_000).view(10, 4, 20, 30)
    return {
        "a slice": grid[3:5],
        "with gaps": grid[:, ::2, 5],
        "expanded": torch.arange(3).expand(4, 3),
        "channels last": grid.contiguous(memory_format=torch.channels_last),
        "an integer": torch.tensor(3),
        "negated": torch.tensor([1 + 2j]).conj().imag,
        "scalar": torch.tensor(1.5, dtype=torch.bfloat16),
        "one of a column": grid[:1, 0, 0, 0],
        "booleans": grid % 3 == 0,
        "empty": torch.zeros(0, 5, dtype=torch.int16),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "a leaf": torch.ones(3, requires_grad=True),
        "a subclass": grid.as_subclass(Tagged),
        "sparse": torch.eye(3).to_sparse(),
    }


def through_a_worker(tmp_path, make):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "one", 1))
    (arrived,) = tr.RecordLoader(stream, num_workers=1, collate_fn=lambda _: make())
    return arrived


@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_every_kind_of_tensor_arrives_equal_and_outside_shared_memory(tmp_path):
    arrived = through_a_worker(tmp_path, awkward_values)
    for name, sent in awkward_values().items():
        assert type(arrived[name]) is type(sent), name
        assert arrived[name].requires_grad == sent.requires_grad, name
        torch.testing.assert_close(arrived[name], sent, rtol=0, atol=0, msg=name)
        assert sent.is_sparse or not arrived[name].is_shared(), name
    assert arrived["channels last"].is_contiguous(memory_format=torch.channels_last)


def test_any_structure_arrives_as_it_was(tmp_path):
    def make():
        ragged = tr.Ragged(torch.arange(5000), torch.tensor([0, 1, 5000]))
        return Pair([b"x" * 100_000, b""], ({"ragged": ragged}, np.frombuffer(b"abc", "u1"), None))

    arrived = through_a_worker(tmp_path, make)
    assert plain(arrived) == plain(make())
    assert (type(arrived), type(arrived.second), type(arrived.second[0])) == (Pair, tuple, dict)
    assert arrived.second[1].flags.writeable


def test_a_batch_that_cannot_be_pickled_is_an_error(tmp_path):
    with pytest.raises(pickle.PicklingError, match=r"could not send its batch.*lock"):
        through_a_worker(tmp_path, threading.Lock)


def test_a_collate_fn_in_a_worker_sees_a_plain_dict(tmp_path):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 4), 4)
    assert list(tr.RecordLoader(stream, num_workers=1, collate_fn=type)) == [dict]


def test_torchs_own_collation_takes_no_shared_memory_in_a_worker(rows):
    def is_shared(samples):
        return default_collate(samples).is_shared()

    stream = tr.IterableRecordDataset(rows, 60, collate_fn=is_shared)
    assert list(tr.RecordLoader(stream, num_workers=1)) == [False, False]


def test_batches_stay_the_callers_own(rows, numbers):
    loader = make_loader(rows, num_workers=2, persistent_workers=True)
    kept = list(loader)
    for batch in loader:
        batch.zero_()
    del loader
    assert np.array_equal(torch.cat(kept), numbers)
    assert not any(batch.is_shared() for batch in kept)


@pytest.mark.slow
@pytest.mark.parametrize("has_proc", [True, False])
def test_batches_of_changing_sizes_never_overwrite_each_other(tmp_path, has_proc, monkeypatch):
    def fill(sample):
        number = int(sample["id"])
        return torch.full([int(np.random.default_rng(number).lognormal(8, 2))], number)

    if not has_proc:
        monkeypatch.setattr("torchrecords._loading.outbox.lasting_handle", lambda descriptor: None)
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 300))
    loader = tr.RecordLoader(stream, num_workers=1, prefetch_factor=8, collate_fn=fill)
    for number, batch in zip(range(300), loader, strict=True):
        assert torch.equal(batch, fill({"id": number}))


def memory_files(process):
    files = {}
    for path in Path(f"/proc/{process}/fd").iterdir():
        if path.exists() and "memfd:torchrecords" in os.readlink(path):
            files[path.stat().st_ino] = path.stat().st_blocks * 512
    return files


@needs_memfd
def test_a_worker_uses_its_memory_again(rows):
    before = set(multiprocessing.active_children())
    loader = make_loader(rows, num_workers=1, persistent_workers=True)
    assert [len(list(loader)) for _ in range(3)] == [20] * 3
    (worker,) = set(multiprocessing.active_children()) - before
    parents = memory_files(os.getpid())
    (size,) = [size for inode, size in memory_files(worker.pid).items() if inode not in parents]
    assert size <= 21 * (6 * 8 * ROW)  # At most an epoch's worth, of three.


KILLED = """
import multiprocessing, os, signal, sys, threading, time
import torchrecords as tr

multiprocessing.set_start_method("fork")  # A fork server has a temporary folder of its own.

def loop(dataset):
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 6), num_workers=1)
    try:
        for step, _ in enumerate(loader):
            if step == 3:
                time.sleep(0.3)  # Until the worker has sent all that it can.
                os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)
    except RuntimeError as error:
        print(error)

for options in ({"dtype": "<i8"}, {}):  # Tensors, and lists of bytes.
    dataset = tr.FixedLengthRecordDataset(sys.argv[1], int(sys.argv[2]), **options)
    # Only on the main thread does torch learn of a death by a signal.
    thread = threading.Thread(target=loop, args=[dataset], daemon=True)
    thread.start()
    thread.join(30)
sys.stdout.flush()
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
@linux_only
def test_a_killed_worker_is_an_error_and_leaves_no_file(tmp_path, numbers):
    (temporary := tmp_path / "temporary").mkdir()
    env = {"TMPDIR": str(temporary)}
    result = python("-c", KILLED, tmp_path / "data", 8 * ROW, env=env, check=False)
    assert result.returncode == -signal.SIGKILL
    assert result.stdout.count("DataLoader worker") == 2, result.stdout + result.stderr
    assert list(temporary.iterdir()) == []


ORPHANED = """
import multiprocessing, os, signal, sys
from pathlib import Path
import torchrecords as tr

dataset = tr.FixedLengthRecordDataset(sys.argv[1], int(sys.argv[2]), dtype="<i8")
batches = iter(tr.RecordLoader(tr.IterableRecordDataset(dataset, 6), num_workers=2))
kept = [next(batches) for _ in range(4)]
for process in [os.getpid(), *(child.pid for child in multiprocessing.active_children())]:
    print(Path(f"/proc/{process}/maps").read_text(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
@needs_memfd
def test_a_killed_parent_leaves_no_worker_and_no_named_memory(tmp_path, numbers):
    """The workers hold the output open, so the result comes only once they have ended."""
    (temporary := tmp_path / "temporary").mkdir()
    env = {"TMPDIR": str(temporary)}
    result = python("-c", ORPHANED, tmp_path / "data", 8 * ROW, env=env, check=False)
    assert result.returncode == -signal.SIGKILL
    assert "memfd:torchrecords" in result.stdout
    shared = [line for line in result.stdout.splitlines() if "/dev/shm/" in line]
    assert all("/dev/shm/sem." in line and line.endswith("(deleted)") for line in shared)
    assert list(temporary.iterdir()) == []


def test_pinning_keeps_the_structure_and_the_values(tmp_path, monkeypatch):
    """torch's pinning thread receives the batches. A copy stands in for the accelerator."""
    pinned = []

    def pin(tensor, *device):
        pinned.append(tensor.clone())
        return pinned[-1]

    if not hasattr(torch, "accelerator"):
        pytest.skip("this torch pins only for CUDA")
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda index: None)
    stream = tr.IterableRecordDataset(documents(tmp_path / "data", [1, 2] * 1000), 1000)
    batches = list(tr.RecordLoader(stream, num_workers=1, pin_memory=True))
    assert plain(batches) == plain(list(stream))
    tensors = [(one["id"], one["tokens"].values, one["tokens"].offsets) for one in batches]
    assert {id(tensor) for three in tensors for tensor in three} == set(map(id, pinned))
