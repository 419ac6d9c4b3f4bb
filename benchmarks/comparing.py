"""Epochs of several contenders in turn, and a table of their rates.

A contender is a function that opens the data and yields the ids of one batch after another. Each
has a process of its own. The clock covers opening the data and one whole epoch.
"""

import argparse
import time
from functools import partial

import numpy as np
from contenders import cpu_seconds
from measuring import in_turns, medians, verdict

OURS = "torchrecords"


def runs_asked(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=5)
    return parser.parse_args().runs


def our_batches(dataset, batch_size):
    import torchrecords as tr

    return tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size, shuffle=True))


def _epoch(contenders, name):
    started, cpu = time.perf_counter(), cpu_seconds()
    batches = [np.array(ids) for ids in contenders[name]()]
    seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu
    ids = np.sort(np.concatenate(batches))
    assert (ids == np.arange(len(ids))).all(), f"{name}: ids are missing or repeated"
    return len(ids) / seconds, cpu / len(ids) * 1e6


def compare(title, contenders, targets, runs):
    """`targets` has the least ratio to each peer. A peer's best counts, of names that start so."""
    results = medians(in_turns(partial(_epoch, contenders), list(contenders), runs))
    ours = results[OURS][0]
    print(f"| {title} | Records/s | CPU µs a record | torchrecords is faster by |")
    print("| --- | --- | --- | --- |")
    for name, (rate, cpu) in results.items():
        print(f"| {name} | {rate:,.0f} | {cpu:.2f} | {ours / rate:.2f} |")
    print()
    for peer, target in targets.items():
        if rates := [rate for name, (rate, _) in results.items() if name.startswith(peer)]:
            ratio = ours / max(rates)
            print(f"{ratio:.2f} times {peer} ({verdict(ratio >= target, target)})")
    print(flush=True)
