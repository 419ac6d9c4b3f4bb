"""Orders and states of every kind of dataset, as release 1.0.0 recorded them in `v1-orders`."""

import hashlib
import warnings
from itertools import islice

import torchrecords as tr
from tests.golden.order1 import in_order_1
from tests.support import open_numbered, plain

SHUFFLES = [False, True, "global", "window"]
WINDOWS = [2048, 16 << 20, None]  # Each term of a window's geometry decides for one of these.
LAYOUT = {"header_bytes": 3, "footer_bytes": 2, "hop_bytes": 4}


def _tfrecord(folder, suffix=""):
    return open_numbered([f"{folder}/a{suffix}", f"{folder}/b{suffix}"])


def _tfds(folder):
    return tr.load_tfds(f"{folder}/tfds", "train[10:70]+train[-5:]")


def _mixture(folder, suffix=""):
    sources = [_tfrecord(folder, suffix), _tfds(folder)]
    return tr.MixedDataset(sources, [3, 1], length=300, seed=2, advance=False)


def _skipping(folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return open_numbered(f"{folder}/damaged", on_corrupt="skip")


# Each takes a folder or its URL.
KINDS = {
    "tfrecord": _tfrecord,
    "tfrecord gzip": lambda folder: _tfrecord(folder, ".gz"),
    "tfrecord with damage": _skipping,
    "fixed": lambda folder: tr.FixedLengthRecordDataset(f"{folder}/rows", 6, **LAYOUT),
    "fixed gzip": lambda folder: tr.FixedLengthRecordDataset(f"{folder}/rows.gz", 6, **LAYOUT),
    "whole": lambda folder: tr.WholeFileDataset(
        [f"{folder}/whole/{n % 2}/{n:02}" for n in range(24)]
    ),
    "tfds": _tfds,
    "mixture": _mixture,
    "mixture gzip": lambda folder: _mixture(folder, ".gz"),
}


def loader_of(dataset, shuffle, window_bytes, rank=1, ranks=2):
    options = {"shuffle": shuffle, "window_bytes": window_bytes, "rank": rank, "world_size": ranks}
    return in_order_1(tr.RecordLoader(tr.IterableRecordDataset(dataset, 4, seed=3, **options)))


def digest(batches):
    return hashlib.sha256(repr(plain(list(batches))).encode()).hexdigest()[:16]


def fresh_order(dataset, shuffle, window_bytes):
    loader = loader_of(dataset, shuffle, window_bytes)
    loader.set_epoch(1)
    return digest(loader)


def state_after_two_steps(dataset, shuffle, window_bytes):
    loader = loader_of(dataset, shuffle, window_bytes)
    list(islice(loader, 2))
    return loader.state_dict()


def resumed_order(dataset, shuffle, window_bytes, state):
    """Under another topology."""
    loader = loader_of(dataset, shuffle, window_bytes, 2, 3)
    loader.load_state_dict(state)
    return digest(loader)
