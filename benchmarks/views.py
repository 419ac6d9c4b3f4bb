"""Selections, packs and mixtures, each beside what it must keep up with.

views.py selection packing mixture    records per second, against their targets
views.py fill downloads               how full packs are, and what a remote mixture downloads
"""

import argparse
import gzip
import os
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from measuring import in_turns, medians, verdict
from workloads import DATA, WORKLOADS, open_dataset, prepare

import torchrecords as tr

LISTS, PACK = DATA / "token-lists", 2048
LENGTHS = np.random.default_rng(0).lognormal(5.6, 1, 100_000).astype(int).clip(1, PACK)
TABULAR, GZIP = WORKLOADS["tabular"], WORKLOADS["tokens-gzip"]
MASK = np.random.default_rng(0).random(TABULAR.records) < 0.9
SMALL_GZIP, SOURCES = DATA / "tokens-gzip-in-100", 100


def write_lists():
    """A list's first token is its number, so that packs can be checked."""
    if not LISTS.exists():
        rng = np.random.default_rng(0)
        with tr.TFRecordWriter(LISTS) as writer:
            for number, length in enumerate(LENGTHS):
                writer.write({"tokens": np.r_[number, rng.zipf(1.2, length - 1) % 50_000]})


def write_sources():
    """The records of tokens-gzip, in 100 files."""
    if not SMALL_GZIP.exists():
        data = Path(WORKLOADS["tokens"].path).read_bytes()
        records, each = open_dataset(WORKLOADS["tokens"]), GZIP.records // SOURCES
        edges = [records.locate(number * each).offset for number in range(SOURCES)] + [len(data)]
        (draft := SMALL_GZIP.with_suffix(".draft")).mkdir(exist_ok=True)
        for number in range(SOURCES):
            part = data[edges[number] : edges[number + 1]]
            (draft / f"{number:03}").write_bytes(gzip.compress(part, 6))
        tr.build_index(draft.rename(SMALL_GZIP))


def open_lists():
    return tr.TFRecordDataset(LISTS, {"tokens": tr.Feature("int32", (None,))})


def ids_in(dataset, batch_size, shuffle=True):
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size, shuffle=shuffle))
    return (batch["id"].numpy() for batch in loader)


def our_packs():
    packed = open_lists().pack("tokens", PACK)
    for batch in tr.RecordLoader(tr.IterableRecordDataset(packed, 16, shuffle=True)):
        yield [batch[key].numpy() for key in ("tokens", "segment_ids", "positions")]


@cache
def lists_in_memory():
    rows = open_lists().read_batch(range(len(LENGTHS)))["tokens"].unbind()
    return [{"tokens": row.numpy()} for row in rows]


def grains_packs():
    import grain

    records = grain.MapDataset.source(lists_in_memory()).shuffle(0)
    records = records.to_iter_dataset(grain.ReadOptions(0, 0))  # Threads only slow it down here.
    packs = grain.experimental.FirstFitPackIterDataset(
        records, length_struct={"tokens": PACK}, num_packing_bins=128
    )
    for batch in packs.batch(16):
        yield [batch[key] for key in ("tokens", "tokens_segment_ids", "tokens_positions")]


def first_tokens(batches):
    for tokens, segment_ids, positions in batches:
        firsts = np.flatnonzero(positions.ravel() == 0)
        yield tokens.ravel()[firsts[segment_ids.ravel()[firsts] > 0]]


def mixture(paths, weights):
    sources = [open_dataset(GZIP, path) for path in paths]
    return ids_in(tr.MixedDataset(sources, weights, length=GZIP.records), GZIP.batch)


# Each gives the ids of one batch after another, and how many distinct ones there must be.
CONTENDERS = {
    "all of tabular": (lambda: ids_in(open_dataset(TABULAR), TABULAR.batch), TABULAR.records),
    "90% of it": (lambda: ids_in(open_dataset(TABULAR).select(MASK), TABULAR.batch), MASK.sum()),
    "grain": (lambda: first_tokens(grains_packs()), len(LENGTHS)),
    "pack": (lambda: first_tokens(our_packs()), len(LENGTHS)),
    "one gzip file": (lambda: ids_in(open_dataset(GZIP), GZIP.batch), GZIP.records),
    "two, mixed 3 : 1": (lambda: mixture([GZIP.path] * 2, [3, 1]), GZIP.records * 3 // 4),
    "100, mixed": (lambda: mixture(sorted(SMALL_GZIP.glob("0*")), [1] * SOURCES), GZIP.records),
}
# The first contender of each is the baseline, and the second has the target.
RACES = {
    "selection": (["all of tabular", "90% of it"], 0.8),
    "packing": (["grain", "pack"], 20),
    "mixture": (["one gzip file", "two, mixed 3 : 1", "100, mixed"], 0.7),
}


def epoch(name):
    """From opening the data to the last batch: records/s, and CPU microseconds a record."""
    batches, distinct = CONTENDERS[name]
    started, cpu = time.perf_counter(), time.process_time()
    ids = np.concatenate(list(batches()))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    assert distinct <= len(np.unique(ids)) <= len(ids), f"{name} left records out"
    return len(ids) / seconds, cpu / len(ids) * 1e6


def race(names, target, runs):
    results = medians(in_turns(epoch, names, runs))
    for name, (rate, cpu) in results.items():
        ratio = rate / results[names[0]][0]
        goal = f" ({verdict(ratio >= target, target)})" if name == names[1] else ""
        print(f"{name}: {rate:,.0f} records/s, {cpu:.2f} CPU µs each, {ratio:.2f} times{goal}")


def fill():
    lists, tokens = open_lists(), LENGTHS.sum()
    buckets = tr.IterableRecordDataset(lists.bucket("tokens", 16 * PACK))
    for name, room, target in [
        ("whole packs", PACK * len(lists.pack("tokens", PACK)), 0.97),
        ("split packs", PACK * len(lists.pack("tokens", PACK, split=True)), 0.985),
        ("buckets", sum(batch["tokens"].numel() for batch in buckets), 0.9),
    ]:
        print(f"{name}: {tokens / room:.1%} full ({verdict(tokens / room >= target, target)})")


def downloads():
    sys.path.append(str(Path(__file__).parent.parent))
    from tests.http_server import Server

    with Server(DATA) as server:
        for ranks in (1, 4):
            sources = [open_dataset(GZIP, f"{server.url}/{GZIP.name}") for _ in range(2)]
            mixed = tr.MixedDataset(sources, [3, 1], length=GZIP.records)
            server.reset()
            for rank in range(ranks):
                options = {"shuffle": True, "rank": rank, "world_size": ranks}
                assert sum(1 for _ in tr.IterableRecordDataset(mixed, GZIP.batch, **options))
            times = server.bytes_sent / os.path.getsize(GZIP.path)
            print(f"{ranks} ranks: {times:.2f} times what is used ({verdict(times <= 1.6, 1.6)})")


if __name__ == "__main__":
    counts = {"fill": fill, "downloads": downloads}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", nargs="+", choices=[*RACES, *counts])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    prepare(TABULAR)
    prepare(GZIP)
    write_lists()
    write_sources()
    for what in arguments.what:
        race(*RACES[what], arguments.runs) if what in RACES else counts[what]()
