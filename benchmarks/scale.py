"""What grows with the data, at a usual size and at ten times that. Needs 8 GB of disk."""

import multiprocessing
import os
import resource
import shutil
import tempfile
from itertools import islice
from pathlib import Path
from statistics import median

from measuring import in_new_process, memory, peak_growth, seconds
from torch.utils.data import DataLoader, RandomSampler
from workloads import DATA, WORKLOADS, open_dataset, prepare

from torchrecords import (
    IterableRecordDataset,
    RecordLoader,
    TFRecordDataset,
    TFRecordWriter,
    WholeFileDataset,
    build_index,
)
from torchrecords._containers.tfrecord import frame


def first_batch(files):
    return seconds(
        lambda: next(iter(IterableRecordDataset(TFRecordDataset(files), 1024, shuffle=True)))
    )


def worker_memory(loader, steps):
    """The most that a worker has written to, and so does not share, after some steps."""
    batches = iter(loader)
    assert sum(1 for _ in islice(batches, steps)) == steps
    workers = multiprocessing.active_children()
    return max(memory("Private_Dirty", worker.pid, "smaps_rollup") for worker in workers)


def stream_worker_memory(path):
    stream = IterableRecordDataset(TFRecordDataset(path), 1024, shuffle=True)
    return worker_memory(RecordLoader(stream, num_workers=2, multiprocessing_context="fork"), 4000)


def many_records(folder, count):
    million = b"".join(frame(number.to_bytes(8, "little")) for number in range(10**6))
    with open(path := folder / "records", "wb") as file:
        file.writelines([million] * (count // 10**6))
    taken = seconds(lambda: build_index(path))
    os.sync()  # Pages that are not on disk yet would count as the workers' own.
    opening = median(in_new_process(first_batch, path) for _ in range(5))
    return (
        f"{count:,} records: indexed in {taken:.2f} s, "
        f"{os.path.getsize(build_index(path)[0]) / count:.3f} bytes each; first shuffled batch in "
        f"{opening * 1e3:.0f} ms; {in_new_process(stream_worker_memory, path):.0f} MB a worker"
    )


def many_files(folder, count):
    for number in range(count):
        ids = range(number * 100, (number + 1) * 100)
        (folder / f"{number:06}").write_bytes(b"".join(frame(b"%d" % n) for n in ids))
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    indexing, opening = (
        seconds(lambda: build_index(folder)),
        seconds(lambda: TFRecordDataset(folder)),
    )
    rates = []
    for shuffle in ("global", "window"):
        stream, seen = IterableRecordDataset(TFRecordDataset(folder), 1024, shuffle=shuffle), set()
        taken = seconds(lambda s=stream, seen=seen: seen.update(*RecordLoader(s, num_workers=2)))
        assert len(seen) == count * 100
        rates.append(f"{shuffle} {len(seen) / taken / 1e3:,.0f} k records/s")
    return (
        f"{count:,} files of 100 records under ulimit -n 256: indexed in {indexing:.1f} s, opened "
        f"in {opening:.1f} s; {', '.join(rates)}"
    )


def many_paths(folder, count):
    for number in range(count):
        if number % 1000 == 0:
            (inner := folder / f"class-{number // 1000:04}").mkdir()
        (inner / f"picture-{number:07}.jpg").touch()
    dataset, figures = WholeFileDataset(folder), []
    for method in ("fork", "spawn"):
        sampler = RandomSampler(dataset, replacement=True, num_samples=10**6)
        loader = DataLoader(
            dataset, 256, sampler=sampler, num_workers=2, multiprocessing_context=method
        )
        figures.append(f"{worker_memory(loader, 1000):.0f} MB a worker under {method}")
    return f"{len(dataset):,} whole files, after 256,000 reads: {', '.join(figures)}"


def large_records(folder, size):
    with TFRecordWriter(folder / "records") as writer:
        for number in range(10):
            writer.write(bytes([number]) * size)
    build_index(folder / "records", force=True)
    dataset, last = TFRecordDataset(folder / "records"), []
    growth = peak_growth(lambda: last.append(dataset[9]))
    assert last[0] == b"\x09" * size
    return (
        f"a record of {size // 10**6} MB at byte {dataset.locate(9).offset:,}: read in "
        f"{seconds(lambda: dataset[9]):.2f} s with {growth:,.0f} MB"
    )


def many_epochs(_, shuffle):
    stream = IterableRecordDataset(open_dataset(WORKLOADS["tabular"]), 1024, shuffle=shuffle)
    loader, sizes = RecordLoader(stream), []
    for _ in range(20):
        assert sum(len(batch["id"]) for batch in loader) == 10**6
        sizes.append(memory("VmRSS"))
    chosen = ", ".join(f"{sizes[epoch - 1]:.0f}" for epoch in (1, 5, 10, 15, 20))
    return f"resident MB after epochs 1, 5, 10, 15 and 20, {shuffle} shuffle: {chosen}"


if __name__ == "__main__":
    prepare(WORKLOADS["tabular"])
    for case, sizes in {
        many_records: (10**7, 10**8),
        many_files: (2_000, 20_000),
        many_paths: (10**5, 10**6),
        large_records: (50 * 10**6, 500 * 10**6),
        many_epochs: ("global", "window"),
    }.items():
        for size in sizes:
            folder = Path(tempfile.mkdtemp(dir=DATA))
            try:
                print(in_new_process(case, folder, size), flush=True)
            finally:
                shutil.rmtree(folder)
