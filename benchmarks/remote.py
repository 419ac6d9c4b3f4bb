"""A window-shuffled epoch over HTTP with 20 ms per request, beside a plain download."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import fsspec
import numpy as np
from measuring import MB, seconds
from workloads import DATA, WORKLOADS, open_dataset, prepare

import torchrecords as tr

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.http_server import Server

SHARDS, RUNS = 8, 5
_server = None  # In the server's own process.


def serve(folder):
    global _server
    _server = Server(folder, delay=0.02).__enter__()
    return _server.url


def bytes_sent():
    sent = _server.bytes_sent
    _server.reset()
    return sent


def write_shards(workload, folder):
    records = tr.TFRecordDataset(workload.path)
    compression = "GZIP" if workload.compressed else None
    each = len(records) // SHARDS
    with tr.TFRecordWriter(
        folder / "part", compression_type=compression, records_per_shard=each
    ) as writer:
        for batch in tr.IterableRecordDataset(records, 256):
            for record in batch:
                writer.write(record)
    return sorted(folder.glob("part-*"))


def compare(workload, folder, server):
    files = write_shards(workload, folder)
    base = server.submit(serve, folder).result()
    urls, size = [f"{base}/{file.name}" for file in files], sum(f.stat().st_size for f in files)
    http = fsspec.filesystem("http")

    def download(at_once):
        with ThreadPoolExecutor(at_once) as pool:
            assert sum(pool.map(lambda url: len(http.cat_file(url)), urls)) == size

    def epoch():
        stream = tr.IterableRecordDataset(
            open_dataset(workload, urls), workload.batch, shuffle="window"
        )
        ids = np.concatenate([batch["id"].numpy().copy() for batch in stream])
        assert len(ids) == workload.records and np.bincount(ids).max() == 1

    times = []
    for _ in range(RUNS):
        downloads = [seconds(lambda n=at_once: download(n)) for at_once in (1, SHARDS)]
        server.submit(bytes_sent).result()
        times.append([*downloads, seconds(epoch)])
    serial, parallel, ours = (size / MB / median(column) for column in zip(*times, strict=True))
    sent = server.submit(bytes_sent).result()
    print(
        f"{workload.name}: {ours:,.0f} MB/s, transferring {sent / size:.3f} "
        f"times the data; {ours / serial:.2f} of a download ({serial:,.0f} MB/s), "
        f"{ours / parallel:.2f} of {SHARDS} at once ({parallel:,.0f} MB/s)"
    )


if __name__ == "__main__":
    for name in ("tabular", "tokens", "images", "tokens-gzip"):
        workload = prepare(WORKLOADS[name])
        with (
            tempfile.TemporaryDirectory(dir=DATA) as folder,
            ProcessPoolExecutor(1, get_context("spawn")) as server,
        ):
            compare(workload, Path(folder), server)
