"""One contender in a process of its own: `contenders.py NAME WORKLOAD SHRINK`.

For each line on standard input it runs one epoch, and answers with a line of JSON. The clock covers
opening the data and delivering every batch to the Python loop. A stream with workers is opened
once, and keeps its workers from one epoch to the next.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from functools import cache, partial
from itertools import islice

import numpy as np
from measuring import process_cpu_seconds
from workloads import FIXED_BYTES, WORKLOADS, open_dataset

PYTHON_KERNELS_SHARE = 20  # The Python kernels are timed on the first twentieth of an epoch.


def ids_of(batch):
    if isinstance(batch, dict):
        return batch["id"].numpy().flatten()
    return np.asarray(batch)[:, :4].copy().view("<u4").ravel()  # No copy of the whole batch.


# Each contender yields the ids of one batch after another.


def map_style(workload, workers=0, **options):
    from torch.utils.data import DataLoader

    dataset = open_dataset(workload, **options)
    for batch in DataLoader(dataset, workload.batch, shuffle=True, num_workers=workers):
        yield ids_of(batch)


def make_loader(workload, shuffle, workers=0, **options):
    import torchrecords as tr

    dataset = open_dataset(workload, **options)
    batches = tr.IterableRecordDataset(dataset, workload.batch, shuffle=shuffle)
    return tr.RecordLoader(batches, num_workers=workers, persistent_workers=workers > 0)


def stream(workload, shuffle, **options):
    return map(ids_of, make_loader(workload, shuffle, **options))


@cache
def persistent_loader(name, shrink, shuffle):
    return make_loader(WORKLOADS[name].shrunk(shrink), shuffle, workers=2)


def stream_with_workers(workload, shuffle):
    return map(ids_of, persistent_loader(workload.name, workload.shrink, shuffle))


def tf_data(workload, buffer_size=None):
    import tensorflow as tf

    if workload.features:
        compression = "GZIP" if workload.compressed else None
        records = tf.data.TFRecordDataset(workload.path, compression, buffer_size)
        spec = {
            name: tf.io.FixedLenFeature(shape, "string" if kind == "bytes" else kind)
            for name, (kind, shape) in workload.features.items()
        }
        parse = partial(tf.io.parse_example, features=spec)
    else:
        records = tf.data.FixedLengthRecordDataset(
            workload.path, FIXED_BYTES, buffer_size=buffer_size
        )
        parse = partial(tf.io.decode_raw, out_type=tf.uint8)
    batches = records.shuffle(workload.shuffle_buffer).batch(workload.batch)
    for batch in batches.map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE):
        yield ids_of(batch)


def tfrecord_package(workload, workers=0):
    from tfrecord.torch.dataset import TFRecordDataset
    from torch.utils.data import DataLoader

    kinds = {"int64": "int", "float32": "float", "bytes": "byte"}
    description = {name: kinds[kind] for name, (kind, _) in workload.features.items()}
    dataset = TFRecordDataset(workload.path, workload.text_index, description)
    for batch in DataLoader(dataset, workload.batch, num_workers=workers):
        yield ids_of(batch)


def dali(workload):
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali import tfrecord as tfr

    types = {"int64": (tfr.int64, 0), "float32": (tfr.float32, 0.0), "bytes": (tfr.string, "")}
    features = {
        name: tfr.FixedLenFeature(list(shape), *types[kind])
        for name, (kind, shape) in workload.features.items()
    }

    @pipeline_def(batch_size=workload.batch, num_threads=os.cpu_count(), device_id=None)
    def pipeline():
        inputs = fn.readers.tfrecord(
            path=workload.path,
            index_path=workload.text_index,
            features=features,
            random_shuffle=True,
            initial_fill=workload.shuffle_buffer,
        )
        return tuple(inputs[name] for name in features)

    pipe = pipeline()
    pipe.build()
    # The last batch runs into the next epoch.
    for done in range(0, workload.records, workload.batch):
        yield np.array(pipe.run()[0].as_array()).ravel()[: workload.records - done]


# These have no ids to deliver.


def limit(workload):
    import crc32c

    piece, crc = bytearray(1 << 20), 0
    with open(workload.path, "rb", buffering=0) as file:
        while size := file.readinto(piece):
            crc = crc32c.crc32c(memoryview(piece)[:size], crc)
    return []


def our_index(workload):
    import torchrecords as tr

    with tempfile.TemporaryDirectory() as folder:
        tr.build_index(workload.path, index_dir=folder)
    return []


def tfrecord2idx(workload):
    from tfrecord.tools.tfrecord2idx import create_index

    with tempfile.TemporaryDirectory() as folder:
        create_index(workload.path, f"{folder}/index")
    return []


CONTENDERS = {
    "map-style": map_style,
    "map-style, mmap": partial(map_style, mmap=True),
    "map-style, 2 workers": partial(map_style, workers=2),
    "global": partial(stream, shuffle="global"),
    "global, mmap": partial(stream, shuffle="global", mmap=True),
    "global, 2 workers": partial(stream_with_workers, shuffle="global"),
    "global, cold": partial(stream, shuffle="global"),
    "window": partial(stream, shuffle="window"),
    "window, standard zlib": partial(stream, shuffle="window"),
    "window, 2 workers": partial(stream_with_workers, shuffle="window"),
    "window, cold": partial(stream, shuffle="window"),
    "Python kernels": partial(stream, shuffle=True),
    "index": our_index,
    "tf.data": tf_data,
    "tf.data, 8 MiB buffer": partial(tf_data, buffer_size=8 << 20),
    "tf.data, cold": partial(tf_data, buffer_size=8 << 20),
    "tfrecord": tfrecord_package,
    "tfrecord, 2 workers": partial(tfrecord_package, workers=2),
    "DALI": dali,
    "the limit": limit,
    "tfrecord2idx": tfrecord2idx,
}


def cpu_seconds():
    """Of this process and its children, whether they are running or have ended."""
    running = sum(process_cpu_seconds(child.pid) for child in multiprocessing.active_children())
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return running + sum(usage.ru_utime + usage.ru_stime for usage in usages)


def set_page_cache(workload, cold):
    with open(workload.path, "rb", buffering=0) as file:
        if cold:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while not cold and file.read(1 << 20):
            pass


def measure(name, workload):
    part = workload.records // workload.batch // PYTHON_KERNELS_SHARE
    most = part if name == "Python kernels" else None
    set_page_cache(workload, cold := name.endswith("cold"))
    started, cpu = time.perf_counter(), cpu_seconds()
    # The clock stops at the last batch. After it, tf.data may idle until its autotuner wakes.
    batches, ended = [], None
    for batch in islice(CONTENDERS[name](workload), most):
        batches.append(batch)
        ended = time.perf_counter()
    seconds, cpu = (ended or time.perf_counter()) - started, cpu_seconds() - cpu
    if cold:  # The next contender warms it afresh, whatever order this one read in.
        set_page_cache(workload, cold)
    records = most * workload.batch if most else workload.records
    if name not in ("the limit", "index", "tfrecord2idx"):
        ids = np.concatenate(batches)
        assert len(ids) == records and np.bincount(ids).max() == 1, "ids are missing or repeated"
        assert ids.max() < workload.records, "unknown ids"
    return {"rate": records / seconds, "cpu_us": cpu / records * 1e6}


if __name__ == "__main__":
    name, workload = sys.argv[1], WORKLOADS[sys.argv[2]].shrunk(int(sys.argv[3]))
    if name == "Python kernels":
        os.environ["TORCHRECORDS_KERNELS"] = "python"
    if name == "window, standard zlib":  # As on a platform for which zlib-ng has no wheel.
        sys.modules["zlib_ng"] = None
    # Imports and first-call costs are not timed. A loader that is kept has to finish its epoch.
    list(islice(CONTENDERS[name](workload), None if name.endswith("workers") else 2))
    print("ready", flush=True)
    for _ in sys.stdin:
        print(json.dumps(measure(name, workload)), flush=True)
