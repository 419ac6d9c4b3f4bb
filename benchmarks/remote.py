"""Shuffled epochs over HTTP with 20 ms a request: beside a download, and with a cache.

python benchmarks/remote.py [--prepare | --cache] [WORKLOAD ...]
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import fsspec
import numpy as np
from measuring import MB, in_turns, medians
from workloads import DATA, WORKLOADS, open_dataset, prepare

import torchrecords as tr

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.http_server import Server

SHARDS = 8
# Of the rate of a download of all shards at once. For gzip, which is bound by inflating, of our
# own rate from a local disk.
TARGETS = {"tabular": 0.6, "tokens": 0.6, "images": 0.8, "tokens-gzip": 0.7}
MOST_DOWNLOADED = {1: 0.02, 0.5: 0.7}  # By a warm epoch, with room for this share of the data.

_server = None  # In the server's own process.


def serve(folder):
    global _server
    _server = Server(folder, delay=0.02).__enter__()
    return _server.url


def bytes_sent():
    sent = _server.bytes_sent
    _server.reset()
    return sent


def shards_of(workload):
    stem = DATA / "remote" / workload.name
    files = [Path(f"{stem}-{number:05d}-of-{SHARDS:05d}") for number in range(SHARDS)]
    if not files[0].exists():
        records = tr.TFRecordDataset(prepare(workload).path)
        compression = "GZIP" if workload.compressed else None
        each = len(records) // SHARDS
        with tr.TFRecordWriter(stem, compression_type=compression, records_per_shard=each) as out:
            for batch in tr.IterableRecordDataset(records, 256):
                for record in batch:
                    out.write(record)
    return files


def epoch(workload, files, seed=0, **options):
    """From opening to the last batch. Returns the seconds until the first."""
    started, ids, waited = time.perf_counter(), [], 0
    dataset = open_dataset(workload, files, **options)
    for batch in tr.IterableRecordDataset(dataset, workload.batch, shuffle=True, seed=seed):
        waited = waited or time.perf_counter() - started
        ids.append(batch["id"].numpy().copy())
    counts = np.bincount(np.concatenate(ids))
    assert len(counts) == workload.records and (counts == 1).all()
    return waited


def download(urls, size, at_once):
    http = fsspec.filesystem("http")
    with ThreadPoolExecutor(at_once) as pool:
        assert sum(pool.map(lambda url: len(http.cat_file(url)), urls)) == size


def timed(contenders, name):
    """Seconds in all, of CPU time, and until the first batch."""
    started, used = time.perf_counter(), time.process_time()
    waited = contenders[name]() or 0
    return time.perf_counter() - started, time.process_time() - used, waited


def compare(runs, workload, files, urls, size, server):
    others = {"local disk": partial(epoch, workload, files)}
    if not workload.compressed:
        others = {f"a download, {n} at once": partial(download, urls, size, n) for n in (1, SHARDS)}
    contenders = {"ours": partial(epoch, workload, urls), **others}
    results = medians(in_turns(partial(timed, contenders), contenders, runs))
    server.submit(bytes_sent).result()
    epoch(workload, urls)
    ours, cpu, waited = results.pop("ours")
    print(
        f"{workload.name}: {size / MB / ours:,.0f} MB/s, {ours:.2f} s with {cpu:.2f} s of "
        f"CPU, the first batch after {waited:.2f} s, transferring "
        f"{server.submit(bytes_sent).result() / size:.3f} times the data"
    )
    for name, (taken, *_) in results.items():
        print(f"  {taken / ours:.2f} of {name} ({size / MB / taken:,.0f} MB/s)")
    print(f"  the target for the last is {TARGETS[workload.name]}", flush=True)


def count_downloads(workload, files, urls, size, server):
    for room, most in MOST_DOWNLOADED.items():
        shares = []
        with tempfile.TemporaryDirectory(dir=DATA) as cache:
            for seed in range(3):
                epoch(workload, urls, seed, cache_dir=cache, cache_bytes=int(room * size))
                shares.append(f"{server.submit(bytes_sent).result() / size:.1%}")
            held = sum(path.stat().st_size for path in Path(cache).rglob("*.*"))
        print(
            f"{workload.name}, room for {room:.0%}: epochs download {', '.join(shares)} (target: "
            f"under {most:.0%} once warm); the cache is {held / room / size:.3f} times its bound",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(TARGETS))
    parser.add_argument("--prepare", action="store_true", help="only write the shards")
    parser.add_argument("--cache", action="store_true", help="count downloads with cache_bytes")
    parser.add_argument("--runs", type=int, default=21)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn")) as server:
        base = server.submit(serve, DATA / "remote").result()
        for workload in map(WORKLOADS.get, arguments.workloads):
            files = shards_of(workload)
            urls = [f"{base}/{file.name}" for file in files]
            size = sum(file.stat().st_size for file in files)
            if not arguments.prepare:
                measure = count_downloads if arguments.cache else partial(compare, arguments.runs)
                measure(workload, files, urls, size, server)
