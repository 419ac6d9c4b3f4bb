"""Masks and packs over 10 and 100 million records. The data is one shard and links to it."""

import os
import shutil
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from measuring import in_new_process, seconds, verdict
from scale import worker_memory
from workloads import DATA

import torchrecords as tr
from torchrecords._cli import main

SHARD, PACK = 10**6, 128
FEATURES = {"tokens": tr.Feature("int32", (None,))}


def prepare(count):
    """The lengths and the packs are a sixteenth of those of the packing workload."""
    first = DATA / "short-lists"
    if not first.exists():
        rng = np.random.default_rng(0)
        with tr.TFRecordWriter(first) as writer:
            for length in (rng.lognormal(5.6, 1, SHARD) / 16).astype(int).clip(1, PACK):
                writer.write({"tokens": np.arange(length)})
    folder = Path(tempfile.mkdtemp(dir=DATA))
    for number in range(count // SHARD):
        os.link(first, folder / f"{number:03}")
    return folder


def loader_of(dataset, batch_size, workers=0):
    stream = tr.IterableRecordDataset(dataset, batch_size, shuffle=True)
    method = "spawn" if workers else None  # A forked worker would simply share the mask.
    return tr.RecordLoader(stream, num_workers=workers, multiprocessing_context=method)


def masked_worker(folder, share):
    dataset = tr.TFRecordDataset(folder, FEATURES)
    if share < 1:
        dataset = dataset.select(np.random.default_rng(0).random(len(dataset), "f4") < share)
    return worker_memory(loader_of(dataset, 1024, workers=2), 1000)


def packed(folder):
    return tr.TFRecordDataset(folder, FEATURES).pack("tokens", PACK)


def first_batch(folder):
    return seconds(lambda: next(iter(loader_of(packed(folder), 16))))


def packed_worker(folder):
    return worker_memory(loader_of(packed(folder), 1024, workers=2), 800)


def report(folder, count):
    building = seconds(lambda: main(["index", "--lengths", "tokens", str(folder)]))
    os.sync()  # Pages that are not on disk yet would count as the workers' own.
    print(f"{count:,} records: indexes and lengths built in {building:.1f} s")
    whole, masked = (in_new_process(masked_worker, folder, share) for share in (1, 0.9))
    met = verdict(masked - whole < 50, 50)
    print(f"  a worker has {masked:.0f} MB, of which a mask is {masked - whole:.0f} ({met})")
    taken = median(in_new_process(first_batch, folder) for _ in range(5))
    print(f"  the first batch of packs comes after {taken:.2f} s ({verdict(taken < 2, 2)})")
    size = in_new_process(packed_worker, folder)
    rest = size - whole  # A plain worker has its own import of torch, and two windows.
    met = verdict(rest < 200, 200)
    print(f"  a worker has {size:.0f} MB: {rest:.0f} beside a plain one ({met})")


if __name__ == "__main__":
    for count in (10**7, 10**8):
        folder = prepare(count)
        try:
            report(folder, count)
        finally:
            shutil.rmtree(folder)
