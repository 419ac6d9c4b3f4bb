"""Shuffled spans of robot episodes: two frames of one camera, not decoded, and four actions.

episodes.py speed     spans per second beside tf.data, and the bytes that each reads
episodes.py memory    over ten epochs, at ten times the data, and for one camera of three
"""

import argparse
import json
import os
import re
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from measuring import in_new_process, in_turns, medians, memory, peak_growth, verdict
from workloads import DATA

LENGTHS = np.random.default_rng(0).integers(100, 201, size=200)
FRAME_BYTES, BATCH = 10_000, 256
HISTORY, CHUNK = range(-1, 1), range(4)
LEAST_RATIO, MOST_READ = 4, 1.5  # The targets: against tf.data, and against the file's size.
MOST_GROWTH, MOST_FOR_ONE_CAMERA = 1.15, 0.4


def prepare(cameras, copies=1):
    """An RLDS folder of one shard, or of several links to it."""
    import torchrecords as tr

    folder, rng = DATA / f"episodes-{cameras}x{copies}", np.random.default_rng(0)
    if (folder / "features.json").exists():
        return folder
    shards = [folder / f"robot-train.tfrecord-{n:05d}-of-{copies:05d}" for n in range(copies)]
    names = [f"camera_{number}" for number in range(cameras)]
    if copies == 1:
        with tr.TFRecordWriter(shards[0]) as writer:
            for number, length in enumerate(LENGTHS):
                steps = {name: [rng.bytes(FRAME_BYTES) for _ in range(length)] for name in names}
                steps["action"] = rng.random((length, 7), np.float32)
                writer.write({"id": number, **{f"steps/{key}": steps[key] for key in steps}})
    else:
        folder.mkdir()
        for shard in shards:
            os.link(shard_of(prepare(cameras)), shard)

    def feature(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    step = dict.fromkeys(names, feature("Image", shape=[224, 224, 3], dtype="uint8"))
    step["action"] = feature("Tensor", shape=[7], dtype="float32")
    steps = feature("Dataset", feature=feature("FeaturesDict", **step), length=None)
    root = feature("FeaturesDict", id=feature("Tensor", shape=[], dtype="int64"), steps=steps)
    info = {"name": "robot", "splits": [{"name": "train", "shardLengths": [len(LENGTHS)] * copies}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text(json.dumps(root))
    return folder


def shard_of(folder):
    return str(next(folder.glob("*-00001")))


def our_loader(folder, cameras=1):
    import torchrecords as tr

    offsets = {f"camera_{number}": HISTORY for number in range(cameras)} | {"action": CHUNK}
    episodes = tr.load_tfds(folder, "train", features=["id", *(f"steps/{n}" for n in offsets)])
    spans = episodes.spans("steps", offsets, pad=True)
    return tr.RecordLoader(tr.IterableRecordDataset(spans, BATCH, shuffle=True))


def tf_data(folder, buffer_size=None):
    import tensorflow as tf

    spec = {
        "id": tf.io.FixedLenFeature((), "int64"),
        "steps/camera_0": tf.io.FixedLenSequenceFeature((), "string", allow_missing=True),
        "steps/action": tf.io.FixedLenSequenceFeature((7,), "float32", allow_missing=True),
    }

    def cut(record):
        episode = tf.io.parse_single_example(record, spec)
        length = tf.shape(episode["steps/action"])[0]
        spans = {"id": tf.fill([length], episode["id"]), "step": tf.range(length)}
        for key, offsets in (("steps/camera_0", HISTORY), ("steps/action", CHUNK)):
            rows = tf.clip_by_value(spans["step"][:, None] + list(offsets), 0, length - 1)
            spans[key] = tf.gather(episode[key], rows)
        return spans

    records = tf.data.TFRecordDataset(shard_of(folder), buffer_size=buffer_size)
    spans = records.map(cut, tf.data.AUTOTUNE).unbatch()
    return spans.shuffle(10_000).batch(BATCH).prefetch(tf.data.AUTOTUNE)


CONTENDERS = {
    "torchrecords": our_loader,
    "tf.data": tf_data,
    "tf.data, 8 MiB buffer": partial(tf_data, buffer_size=8 << 20),
}


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def epoch(name, folder):
    """From opening the data to the last batch: spans/s, CPU µs a span, and files' worth read."""
    started, cpu, read = time.perf_counter(), time.process_time(), bytes_read()
    pairs = []
    for batch in CONTENDERS[name](folder):
        pairs.append((batch["id"].numpy(), batch["step"].numpy()))
        seconds = time.perf_counter() - started  # After its last batch, tf.data may wait idly.
    cpu = time.process_time() - cpu
    ids, steps = map(np.concatenate, zip(*pairs, strict=True))
    places = np.sort((LENGTHS.cumsum() - LENGTHS)[ids] + steps)
    assert np.array_equal(places, np.arange(LENGTHS.sum())), "steps are missing or repeated"
    mixed = median(len(set(own)) for own, _ in pairs)
    read = (bytes_read() - read) / os.path.getsize(shard_of(folder))
    return len(ids) / seconds, cpu / len(ids) * 1e6, read, mixed


def speed(runs):
    turns = in_turns(partial(epoch, folder=prepare(cameras=2)), CONTENDERS, runs)
    results = np.array(list(medians(turns).values()))
    print("| | Spans/s | CPU µs a span | Read, of the file's size | Episodes in a batch |")
    print("| --- " * 5 + "|")
    for name, (rate, cpu, read, mixed) in zip(CONTENDERS, results, strict=True):
        print(f"| {name} | {rate:,.0f} | {cpu:.1f} | {read:.2f} | {mixed:.0f} |")
    ratio, read = results[0, 0] / results[1:, 0].max(), results[0, 2]
    print(f"\n{ratio:.2f} times tf.data ({verdict(ratio >= LEAST_RATIO, LEAST_RATIO)})")
    print(f"{read:.2f} times the file is read ({verdict(read <= MOST_READ, MOST_READ)})")


def peaks(folder, cameras, epochs):
    """Resident memory at its highest in each epoch, in MB above that before the first."""
    loader, found = our_loader(folder, cameras), []

    def train():
        for _ in loader:
            time.sleep(0.01)  # A loop slower than the reader lets everything read ahead pile up.

    before = memory("VmRSS")
    for _ in range(epochs):
        found.append(memory("VmRSS") - before + peak_growth(train))
    return found


def memory_use():
    ten = in_new_process(peaks, prepare(2), 1, 10)
    large = in_new_process(peaks, prepare(2, copies=10), 1, 1)[0]
    one, three = (max(in_new_process(peaks, prepare(3), cameras, 2)) for cameras in (1, 3))
    print("Peak MB in each of ten epochs:", ", ".join(f"{peak:.0f}" for peak in ten))
    for label, own, other, most in [
        ("The last five epochs against the first five", max(ten[5:]), max(ten[:5]), MOST_GROWTH),
        ("Ten times the data", large, max(ten), MOST_GROWTH),
        ("One camera against all three", one, three, MOST_FOR_ONE_CAMERA),
    ]:
        met = verdict(own / other <= most, most)
        print(f"{label}: {own:.0f} MB against {other:.0f}, {own / other:.2f} times ({met})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    speed(arguments.runs) if arguments.what == "speed" else memory_use()
