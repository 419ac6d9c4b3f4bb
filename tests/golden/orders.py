"""Orders and states of every kind of dataset: `python -m tests.golden.orders FOLDER`.

`v1-orders` was recorded by release 1.0.0. Never record it again.
"""

import hashlib
import json
import os
import sys
import tempfile
import warnings
from itertools import islice, product
from pathlib import Path

import torchrecords as tr
from tests.http_server import Server
from tests.support import COMPRESS, example, flip, open_numbered, plain, write

SHUFFLES = [False, True, "global", "window"]
WINDOWS = [2048, 16 << 20, None]  # Each term of a window's geometry decides for one of these.
LAYOUT = {"header_bytes": 3, "footer_bytes": 2, "hop_bytes": 4}


def _tfrecord(folder, suffix=""):
    return open_numbered([f"{folder}/a{suffix}", f"{folder}/b{suffix}"])


def _tfds(folder):
    return tr.load_tfds(f"{folder}/tfds", "train[10:70]+train[-5:]")


def _mixture(folder, suffix=""):
    sources = [_tfrecord(folder, suffix), _tfds(folder)]
    return tr.MixedDataset(sources, [3, 1], length=300, seed=2)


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
    return tr.RecordLoader(tr.IterableRecordDataset(dataset, 4, seed=3, **options))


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


def _write_files(folder):
    for name, numbers in {"a": range(90), "b": range(90, 131)}.items():
        records = [example(id=n, tokens=[n] * (n % 4), words=[b"x", b"y"]) for n in numbers]
        write(folder / name, records)
        write(folder / f"{name}.gz", records, "GZIP")
    flip(write(folder / "damaged", [example(id=n) for n in range(60)]), 75)
    (folder / "rows").write_bytes(rows := bytes(n * 7 % 251 for n in range(411)))
    (folder / "rows.gz").write_bytes(COMPRESS["GZIP"](rows))
    for n in range(24):
        (folder / "whole" / str(n % 2)).mkdir(parents=True, exist_ok=True)
        (folder / "whole" / str(n % 2) / f"{n:02}").write_bytes(b"file %d" % n * (1 + n % 3))
    for shard in range(3):
        path = folder / "tfds" / f"toy-train.tfrecord-0000{shard}-of-00003"
        write(path, [example(id=1000 + 40 * shard + n) for n in range(40)])
    prefix = "tensorflow_datasets.core.features"
    number = {"pythonClassName": f"{prefix}.scalar.Scalar", "tensor": {"dtype": "int64"}}
    features = {"pythonClassName": f"{prefix}.features_dict.FeaturesDict"}
    features["featuresDict"] = {"features": {"id": number}}
    info = {"name": "toy", "splits": [{"name": "train", "shardLengths": ["40"] * 3}]}
    (folder / "tfds" / "features.json").write_text(json.dumps(features))
    (folder / "tfds" / "dataset_info.json").write_text(json.dumps(info))


def _record_orders(folder):
    lines = []
    with Server(folder) as server:
        for kind, place in product(KINDS, ["local", "remote"]):
            dataset = KINDS[kind](server.url if place == "remote" else folder)
            for options in product(SHUFFLES, WINDOWS):
                state = state_after_two_steps(dataset, *options)
                case = {"kind": kind, "place": place, "options": options, "state": state}
                case["fresh"] = fresh_order(dataset, *options)
                case["resumed"] = resumed_order(dataset, *options, state)
                lines.append(json.dumps(case) + "\n")
    (folder / "orders.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    os.chdir(folder)
    with tempfile.TemporaryDirectory() as os.environ["TORCHRECORDS_CACHE"]:
        _write_files(folder)
        _record_orders(folder)
