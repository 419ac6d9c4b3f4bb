"""Opening and reading 10,000 and 100,000 small shards, under a limit of 256 descriptors.

python benchmarks/shards.py [--prepare] [--glob] [COUNT ...]
"""

import argparse
import pickle
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import in_new_process, memory, seconds, verdict
from workloads import DATA

import torchrecords as tr

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.http_server import Server
from tests.support import write

RECORDS_PER_SHARD, BATCH, DESCRIPTORS = 10, 256, 256
MOST_REQUESTS, MOST_SECONDS, MOST_PICKLED_BYTES = 5, 1, 10_000  # To open through a manifest.
MOST_FOR_THE_FIRST_EPOCH = 2  # Times the CPU time of the second.


def prepare(count):
    folder = DATA / f"shards-{count}"
    if not (folder / f"part-00000-of-{count:05d}").exists():
        for shard in reversed(range(count)):  # TFRecordWriter would wait for the disk at each.
            numbers = range(shard * RECORDS_PER_SHARD, (shard + 1) * RECORDS_PER_SHARD)
            write(folder / f"part-{shard:05d}-of-{count:05d}", [b"%0128d" % n for n in numbers])
    if not (folder / "manifest").exists():
        tr.build_index(folder / f"part@{count}", manifest=folder / "manifest")
    return folder


def open_stream(files):
    dataset = tr.TFRecordDataset(files)
    return dataset, tr.IterableRecordDataset(dataset, BATCH, shuffle=True)


def epoch_cpu_seconds(dataset, stream):
    started = time.process_time()
    ids = np.fromiter((int(record) for batch in stream for record in batch), np.int32)
    spent = time.process_time() - started
    assert len(ids) == len(dataset) and np.bincount(ids).max() == 1
    return spent


def from_disk(files):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, most))
    assert tr.TFRecordDataset and tr.IterableRecordDataset  # Imports torch before the clock starts.
    before, started = memory("VmRSS"), time.perf_counter()
    dataset, stream = open_stream(files)
    opening, opened = time.perf_counter() - started, memory("VmRSS") - before
    pickled = len(pickle.dumps(dataset))
    print(f"  from disk: opens in {opening:.3f} s and {opened:.0f} MB, pickles to {pickled:,} B")
    spent = []
    for number in range(2):
        spent.append(epoch_cpu_seconds(dataset, stream))
        used = memory("VmRSS") - before
        print(f"  epoch {number}: {spent[-1]:.1f} s of CPU, and {used:.0f} MB in all", flush=True)
    ratio = spent[0] / spent[1]
    target = verdict(ratio <= MOST_FOR_THE_FIRST_EPOCH, f"{MOST_FOR_THE_FIRST_EPOCH} at 100,000")
    print(f"  the first takes {ratio:.2f} times the second ({target})", flush=True)


def over_http(folder):
    with Server(folder, delay=0.02) as server:
        url = f"{server.url}/manifest"
        open_stream(url)  # Imports the client.
        server.reset()
        opening = seconds(partial(open_stream, url))
        requests, pickled = len(server.requests), len(pickle.dumps(open_stream(url)[0]))
    met = requests <= MOST_REQUESTS and opening < MOST_SECONDS and pickled < MOST_PICKLED_BYTES
    figures = f"opens in {opening:.3f} s with {requests} requests, pickles to {pickled:,} B"
    print(f"  over HTTP: {figures}{'' if met else ' (MISSED)'}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--prepare", action="store_true", help="only write the shards")
    parser.add_argument("--glob", action="store_true", help="open by a glob, to compare")
    arguments = parser.parse_args()
    for count in arguments.counts:
        folder = prepare(count)
        if arguments.glob:
            print(f"{count:,} shards, by a glob", flush=True)
            in_new_process(from_disk, folder / "part-*")
        elif not arguments.prepare:
            size = (folder / "manifest").stat().st_size
            print(f"{count:,} shards, a manifest of {size:,} bytes")
            over_http(folder)
            in_new_process(from_disk, folder / "manifest")
