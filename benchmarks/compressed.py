"""A gigabyte under GZIP: random reads, the index, and what window shuffles cost and achieve."""

import gzip
import os
from pathlib import Path
from statistics import mean

import numpy as np
from measuring import MB, in_new_process, memory, peak_growth, seconds
from workloads import DATA, WORKLOADS, prepare

import torchrecords as tr

LARGE, SORTED = DATA / "gigabyte.gz", DATA / "sorted.gz"
LABELS, SORTED_RECORDS, BATCH = 10, 500_000, 256
MIB = 1 << 20


def write_data():
    if not LARGE.exists():
        tokens = Path(prepare(WORKLOADS["tokens"]).path).read_bytes()
        with gzip.open(draft := LARGE.with_suffix(".draft"), "wb", compresslevel=6) as out:
            out.writelines([tokens] * 7)
        draft.rename(LARGE)
    if not SORTED.exists():
        rng = np.random.default_rng(0)
        with tr.TFRecordWriter(SORTED, compression_type="GZIP") as writer:
            for number in range(SORTED_RECORDS):
                writer.write(bytes([number * LABELS // SORTED_RECORDS]) + rng.bytes(1007))


def index_memory():
    build = tr.build_index
    return peak_growth(lambda: build(LARGE, force=True))


def random_access():
    def inflate():
        with gzip.open(LARGE) as file:
            while file.read(MIB):
                pass

    growth, dataset = in_new_process(index_memory), tr.TFRecordDataset(LARGE)
    plain, whole = dataset._stored.source.compressed_bytes, seconds(inflate)
    numbers = np.random.default_rng(0).integers(len(dataset), size=1000)
    read = mean(seconds(lambda n=number: dataset[n]) for number in numbers)
    print(f"{plain / MB:,.0f} MB inflate in {whole:.1f} s")
    print(f"a random read takes {read * 1e3:.2f} ms, 1/{whole / read:,.0f} of that")
    print(f"the index is {os.path.getsize(tr.build_index(LARGE)[0]) / plain:.1%} of the plain size")
    print(f"building it takes {growth:.0f} MB above the idle process")


def inflated_share(shuffle, window_bytes, ranks):
    """Plain bytes inflated by all ranks, as a multiple of the file's."""
    dataset = tr.TFRecordDataset(LARGE)
    for rank in range(ranks):
        options = {"window_bytes": window_bytes, "rank": rank, "world_size": ranks}
        assert sum(map(len, tr.IterableRecordDataset(dataset, BATCH, shuffle=shuffle, **options)))
    return dataset._stored.source.meter.inflated / dataset._stored.source.compressed_bytes


def window_memory(window_bytes):
    """The process's own memory at its highest. The index is mapped, and so is shared."""
    stream = tr.IterableRecordDataset(
        tr.TFRecordDataset(LARGE), BATCH, shuffle="window", window_bytes=window_bytes
    )
    idle = memory("RssAnon")
    return max(memory("RssAnon") for _ in stream) - idle


def mixing(batches):
    """The mean entropy of a batch's labels, in bits."""
    counts = (np.bincount([record[0] for record in batch]) for batch in batches)
    shares = (count[count > 0] / count.sum() for count in counts)
    return mean(float(-(share * np.log2(share)).sum()) for share in shares)


def tf_data_mixing(window_bytes):
    import tensorflow as tf

    records = tf.data.TFRecordDataset(str(SORTED), "GZIP").shuffle(window_bytes // 1024, seed=0)
    return mixing(records.batch(BATCH).as_numpy_iterator())


if __name__ == "__main__":
    write_data()
    random_access()
    print(f"reading in order inflates {inflated_share(False, None, 1):.3f} times the plain size")
    print(f"a perfect shuffle of {LABELS} labels has {np.log2(LABELS):.2f} bits")
    for size in (4 * MIB, 16 * MIB, 64 * MIB):
        stream = tr.IterableRecordDataset(
            tr.TFRecordDataset(SORTED), BATCH, shuffle="window", window_bytes=size
        )
        print(
            f"window of {size // MIB} MiB: 4 ranks inflate "
            f"{inflated_share('window', size, 4):.2f} times the plain size; a consumer takes "
            f"{in_new_process(window_memory, size):.0f} MB; batches have {mixing(stream):.2f} "
            f"bits, tf.data's {in_new_process(tf_data_mixing, size):.2f}"
        )
