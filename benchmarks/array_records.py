"""Raw records of an ArrayRecord file in random batches, beside Google's reader.

The file is as TFDS writes it: an Example in each chunk, under Zstandard. Each contender has a
process of its own, and they take turns. The clock covers opening the file and one whole epoch.
"""

import argparse
import time
from functools import partial

import numpy as np
from measuring import in_turns, medians
from workloads import DATA

PATH = DATA / "token-lists.array_record"
RECORDS, LONGEST, BATCH = 100_000, 2048, 256
TARGET = 2
# Google's advice for random access. Its defaults read ahead, on a pool of threads.
NO_READ_AHEAD = "readahead_buffer_size:0,max_parallelism:0"


def write_data():
    from array_record.python.array_record_module import ArrayRecordWriter

    import torchrecords as tr

    rng, examples = np.random.default_rng(0), PATH.with_suffix(".tfrecord")
    lengths = rng.lognormal(5.6, 1, RECORDS).astype(int).clip(1, LONGEST)
    with tr.TFRecordWriter(examples) as writer:
        for number, length in enumerate(lengths):
            writer.write({"id": number, "tokens": rng.zipf(1.2, length) % 50_000})
    writer = ArrayRecordWriter(str(draft := PATH.with_suffix(".draft")), "group_size:1")
    for _, example in tr.TFRecordReader(examples):
        writer.write(example)
    writer.close()
    draft.rename(PATH)
    examples.unlink()


def random_batches():
    order = np.random.default_rng(0).permutation(RECORDS).tolist()
    return (order[first : first + BATCH] for first in range(0, RECORDS, BATCH))


def read_batch():
    import torchrecords as tr

    return map(tr.ArrayRecordDataset(PATH).read_batch, random_batches())


def stream():
    import torchrecords as tr

    dataset = tr.ArrayRecordDataset(PATH)
    return tr.RecordLoader(tr.IterableRecordDataset(dataset, BATCH, shuffle="global"))


def google(options, **buffer):
    from array_record.python.array_record_module import ArrayRecordReader

    return map(ArrayRecordReader(str(PATH), options, **buffer).read, random_batches())


OURS = {"read_batch": read_batch, "stream": stream}
GOOGLE = {
    "Google, defaults": partial(google, ""),
    "Google, 1 KiB buffer": partial(google, "", file_reader_buffer_size=1024),
    "Google, no read-ahead": partial(google, NO_READ_AHEAD, file_reader_buffer_size=1024),
}
CONTENDERS = OURS | GOOGLE


def check(name):
    """Also the warm-up: of the imports, and of the page cache."""
    from array_record.python.array_record_module import ArrayRecordReader

    found = [record for batch in CONTENDERS[name]() for record in batch]
    assert sorted(found) == sorted(ArrayRecordReader(str(PATH)).read_all()), name


def epoch(name):
    started, cpu = time.perf_counter(), time.process_time()
    records = sum(map(len, CONTENDERS[name]()))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    return records / seconds, cpu / records * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    if not PATH.exists():
        write_data()
    results = medians(in_turns(epoch, CONTENDERS, runs, warm_up=check))
    best = max(results[name][0] for name in GOOGLE)
    print(f"| | Records/s | CPU µs a record | Times Google's best (target {TARGET}) |")
    print("| --- | --- | --- | --- |")
    for name, (rate, cpu) in results.items():
        print(f"| {name} | {rate:,.0f} | {cpu:.2f} | {rate / best:.2f} |")


if __name__ == "__main__":
    main()
