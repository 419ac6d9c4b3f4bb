"""The order itself: how well it shuffles sorted data, what it downloads, and its cost at scale."""

import argparse
import gzip
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from measuring import MB, in_new_process, peak_growth, seconds, verdict

import torchrecords as tr

sys.path.append(str(Path(__file__).parents[1]))
from tests.golden.order1 import in_order_1
from tests.http_server import Server

LABELS = 1000


def zeros(path, records, record_bytes):
    """A sparse file, which takes no room."""
    with open(path, "wb") as file:
        file.truncate(records * record_bytes)
    return tr.FixedLengthRecordDataset(path, record_bytes, dtype="u1")


def entropy(labels):
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return -(shares * np.log2(shares)).sum()


def quality(folder):
    """Bits of entropy in a batch's labels, for 100 GB of 1 KB records that are sorted by label."""
    records, batch = 10**8, 256
    dataset = zeros(folder / "sorted", records, 1024)
    print("| Ranks | Order | A global batch | One rank's batch |\n| --- | --- | --- | --- |")
    for ranks in (1, 8, 1024):
        for name, order in [("2", lambda loader: loader), ("1", in_order_1)]:
            stream = tr.IterableRecordDataset(
                dataset, batch, shuffle="window", rank=0, world_size=ranks
            )
            schedule, found = stream._schedule, []
            start = schedule.load(order(tr.RecordLoader(stream)).state_dict())
            for epoch in range(2 if ranks > 8 else 8):
                plan = schedule.plan(start.at_epoch(epoch), schedule.rank(), 1)
                labels = plan.step_samples(37 * epoch) * LABELS // records
                found.append([entropy(labels), np.mean([*map(entropy, labels.reshape(ranks, -1))])])
            print("| {:,} | {} | {:.2f} | {:.2f} |".format(ranks, name, *np.mean(found, axis=0)))


def downloads(folder):
    """Bytes served over HTTP in an epoch, as a share of the file."""
    rows = np.random.default_rng(0).integers(16, size=(1 << 15, 4096), dtype=np.uint8)
    for name, data in [("plain", rows.tobytes()), ("gzip", gzip.compress(rows.tobytes(), 1))]:
        (folder / name).write_bytes(data)
        tr.build_index(folder / name, fixed_length=True)
        for ranks, workers, batch in [(1, 0, 4), (3, 0, 4), (7, 0, 5), (3, 2, 8)]:
            with Server(folder) as server:
                dataset = tr.FixedLengthRecordDataset(f"{server.url}/{name}", 4096, dtype="u1")
                for rank in range(ranks):
                    place = {"rank": rank, "world_size": ranks}
                    stream = tr.IterableRecordDataset(dataset, batch, shuffle=True, **place)
                    list(map(len, tr.RecordLoader(stream, num_workers=workers)))
                share = server.bytes_sent / len(data)
            print(
                f"{name}, {ranks} ranks of {workers} workers, batches of {batch}: {share:.2f} "
                f"({verdict(share <= 1.3, 1.3)})"
            )


def _first_batch(path):
    dataset = tr.FixedLengthRecordDataset(path, 256, dtype="u1")
    options = {"shuffle": True, "rank": 5000, "world_size": 8192}
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 8, **options))
    return seconds(lambda: next(iter(loader))), len(json.dumps(loader.state_dict()))


def _memory(path):
    dataset = tr.FixedLengthRecordDataset(path, 256, dtype="u1")
    stream = tr.IterableRecordDataset(dataset, 1024, shuffle=True, rank=3, world_size=8)
    return peak_growth(lambda: sum(1 for _ in islice(stream, 2000)))


def scale(folder):
    """A billion records of 256 bytes."""
    zeros(folder / "billion", 10**9, 256)
    taken, size = in_new_process(_first_batch, folder / "billion")
    print(f"8,192 ranks: a first batch after {taken:.2f} s ({verdict(taken < 1, 1)})")
    print(f"8,192 ranks: a state of {size} bytes ({verdict(size < 4096, 4096)})")
    growth = in_new_process(_memory, folder / "billion")
    print(f"8 ranks: memory grows by {growth:.0f} MB, {growth * MB / 2**26:.1f} times window_bytes")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, downloads, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))
