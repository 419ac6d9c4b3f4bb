"""A shuffled stream with default options beside tf.data, on 4 GB in a hundred shards.

Warm, all of the data is in the page cache. Cold, none of it is, as with data larger than memory.
Ours is timed over a whole epoch. tf.data would take minutes, and is stopped after some seconds.
"""

import argparse
import json
import os
import shutil
import time
from functools import partial

import numpy as np
from measuring import in_turns, medians, verdict
from workloads import DATA, WORKLOADS, open_dataset, prepare

SHARDS = 100
RECORDS_IN_A_SHARD = {"tabular": 200_000, "tokens": 50_000}  # About 40 MB.
TARGETS = {"tabular": {"warm": 8, "cold": 5}, "tokens": {"warm": 5, "cold": 3}}
SECONDS_FOR_TF_DATA = 4
RESULTS = DATA / "real_size.json"  # For chart.py.


def shards_of(name):
    """Copies of one shard, which read as different ones would and are made in seconds."""
    import torchrecords as tr

    paths = [DATA / f"real-{name}" / f"train-{n:05}-of-{SHARDS:05}" for n in range(SHARDS)]
    if not paths[-1].exists():
        workload = WORKLOADS[name]
        one = prepare(workload.shrunk(workload.records // RECORDS_IN_A_SHARD[name]))
        paths[0].parent.mkdir(exist_ok=True)
        for path in paths:
            shutil.copyfile(one.path, path)
        os.sync()
        tr.build_index(paths)
    return list(map(str, paths))


def ours(workload, paths):
    import torchrecords as tr

    stream = tr.IterableRecordDataset(open_dataset(workload, paths), workload.batch, shuffle=True)
    for batch in tr.RecordLoader(stream):
        yield batch["id"].numpy().copy()


def tf_data(workload, paths, readers):
    import tensorflow as tf

    spec = {n: tf.io.FixedLenFeature(shape, kind) for n, (kind, shape) in workload.features.items()}
    records = tf.data.TFRecordDataset(paths, num_parallel_reads=readers)
    batches = records.shuffle(workload.shuffle_buffer).batch(workload.batch)
    batches = batches.map(partial(tf.io.parse_example, features=spec), tf.data.AUTOTUNE)
    for batch in batches.prefetch(tf.data.AUTOTUNE):
        yield batch["id"].numpy()


CONTENDERS = {
    "ours": ours,
    "tf.data, one reader": partial(tf_data, readers=None),
    "tf.data, four readers": partial(tf_data, readers=4),
}


def set_page_cache(paths, state):
    piece = bytearray(8 << 20)
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            if state == "cold":
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while state == "warm" and file.readinto(piece):
                pass


def warm_up(name, contender):
    next(CONTENDERS[contender](WORKLOADS[name], shards_of(name)[:1]))


def epoch(name, state, contender):
    """Records a second, and CPU microseconds for each."""
    paths, ids = shards_of(name), []
    if state == "cold":
        set_page_cache(paths, state)
    started, cpu = time.perf_counter(), time.process_time()
    for batch in CONTENDERS[contender](WORKLOADS[name], paths):
        ids.append(batch)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu
        if contender != "ours" and seconds > SECONDS_FOR_TF_DATA:
            break
    counts = np.bincount(np.concatenate(ids))
    assert contender != "ours" or counts.tolist() == [SHARDS] * RECORDS_IN_A_SHARD[name]
    return counts.sum() / seconds, cpu_seconds / counts.sum() * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    rates = {name: {} for name in arguments.workloads}
    for name in arguments.workloads:
        paths = shards_of(name)
        print(f"{name}: {sum(map(os.path.getsize, paths)) / 1e9:.1f} GB in {SHARDS} shards")
        for state, target in TARGETS[name].items():
            set_page_cache(paths, state)
            timed = partial(epoch, name, state)
            results = medians(in_turns(timed, CONTENDERS, arguments.runs, partial(warm_up, name)))
            for contender, (rate, cpu) in results.items():
                print(f"  {state}, {contender}: {rate:,.0f} a second, {cpu:.2f} µs of CPU each")
            rates[name][state] = {contender: rate for contender, (rate, _) in results.items()}
            RESULTS.write_text(json.dumps(rates))
            ratio = results.pop("ours")[0] / max(rate for rate, _ in results.values())
            print(f"  {state}: {ratio:.1f} times tf.data ({verdict(ratio >= target, target)})")


if __name__ == "__main__":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    main()
