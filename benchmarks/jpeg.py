"""Random resized crops of JPEGs per second, beside tf.data and DALI on the CPU.

Each contender runs in a process of its own, and they take turns. The clock covers opening the data
and delivering every uint8 batch to the Python loop.
"""

import argparse
import io
import math
import os
import time
from functools import cache, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
from contenders import cpu_seconds
from measuring import in_turns
from workloads import DATA

PATH = str(DATA / "jpeg")
RECORDS, BATCH, SIDE, SHUFFLE_BUFFER = 3200, 64, 224, 1000
AREA, ASPECT, ATTEMPTS = (0.08, 1.0), (3 / 4, 4 / 3), 10
TARGET = 1.5  # Times the faster peer.


def textured_jpegs(rng, side=2048):
    """Parts of noise at several scales, which cost as much to decode as photographs their size."""
    from PIL import Image

    pixels = np.full((side, side, 3), 128.0)
    for cell, strength, channels in [(64, 0.5, 3), (16, 0.3, 3), (4, 0.22, 1), (1, 0.17, 1)]:
        noise = rng.integers(256, size=(side // cell, side // cell, channels), dtype=np.uint8)
        layer = Image.fromarray(noise.squeeze()).resize((side, side), Image.Resampling.BICUBIC)
        pixels += strength * (np.atleast_3d(layer) - 128.0)
    texture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    for _ in range(RECORDS):
        height, width = rng.integers(365, 386), rng.integers(485, 516)
        top, left = rng.integers(side - height), rng.integers(side - width)
        file = io.BytesIO()
        texture.crop((left, top, left + width, top + height)).save(file, "JPEG", quality=92)
        yield file.getvalue()


def prepare():
    import torchrecords as tr
    from torchrecords._cli import main

    DATA.mkdir(exist_ok=True)
    if not Path(PATH).exists():
        with tr.TFRecordWriter(PATH) as writer:
            for number, jpeg in enumerate(textured_jpegs(np.random.default_rng(0))):
                writer.write({"id": number, "image": jpeg})
    tr.build_index(PATH)
    if not Path(f"{PATH}.idx").exists():
        main(["index", "--export-text", PATH])


def random_box(rng, height, width):
    """As tf.data draws them, so that it and we have the same work."""
    shape, size, down, across = rng.random(), rng.random(), rng.random(), rng.random()
    aspect = ASPECT[0] + shape * (ASPECT[1] - ASPECT[0])
    least, most = (math.sqrt(share * height * width / aspect) for share in AREA)
    rows = int(least + size * (min(most, height, width / aspect) - least))
    columns = int(rows * aspect)
    return int(down * (height - rows + 1)), int(across * (width - columns + 1)), rows, columns


def crop_and_flip(sample, rng):
    import torchrecords as tr

    image = tr.decode_image(sample["image"], crop=partial(random_box, rng), size=(SIDE, SIDE))
    return {"id": sample["id"], "image": image.flip(1) if rng.random() < 0.5 else image}


# Each contender yields the ids and the images of one batch after another.


def our_loader(workers):
    import torchrecords as tr

    pictures = tr.TFRecordDataset(PATH, {"id": tr.Feature("int64"), "image": tr.Feature(bytes)})
    stream = tr.IterableRecordDataset(pictures.map(crop_and_flip, seed=0), BATCH, shuffle=True)
    return tr.RecordLoader(stream, num_workers=workers, persistent_workers=workers > 0)


def ours(make_loader):
    for batch in make_loader():
        yield batch["id"].numpy(), batch["image"].numpy()


@cache
def tf_pipeline():
    """Traced once, which a training job would not repeat either."""
    import tensorflow as tf

    spec = {"id": tf.io.FixedLenFeature((), "int64"), "image": tf.io.FixedLenFeature((), "string")}

    def decode(record):
        sample = tf.io.parse_single_example(record, spec)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(sample["image"]),
            tf.zeros((1, 0, 4)),
            min_object_covered=0,
            aspect_ratio_range=ASPECT,
            area_range=AREA,
            max_attempts=ATTEMPTS,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(sample["image"], tf.concat([start[:2], size[:2]], 0), 3)
        image = tf.cast(tf.image.resize(image, (SIDE, SIDE)), tf.uint8)
        return sample["id"], tf.image.random_flip_left_right(image)

    records = tf.data.TFRecordDataset(PATH, buffer_size=8 << 20).shuffle(SHUFFLE_BUFFER)
    samples = records.map(decode, 2 * os.cpu_count(), deterministic=False)
    # With autotuning on, epochs tend to be rounded up to 2.56, 5.12 or 10.24 seconds.
    options = tf.data.Options()
    options.autotune.enabled = False
    return samples.batch(BATCH).prefetch(2).with_options(options)


def tf_data():
    for ids, images in tf_pipeline():
        yield ids.numpy(), np.asarray(memoryview(images))


def dali():
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali import tfrecord as tfr

    features = {
        "id": tfr.FixedLenFeature([], tfr.int64, 0),
        "image": tfr.FixedLenFeature([], tfr.string, ""),
    }

    @pipeline_def(batch_size=BATCH, num_threads=os.cpu_count(), device_id=None)
    def pipeline():
        sample = fn.readers.tfrecord(
            path=PATH,
            index_path=f"{PATH}.idx",
            features=features,
            random_shuffle=True,
            initial_fill=SHUFFLE_BUFFER,
        )
        image = fn.decoders.image_random_crop(
            sample["image"], random_area=AREA, random_aspect_ratio=ASPECT, num_attempts=ATTEMPTS
        )
        # A reversed region of interest flips as it resizes.
        flip = fn.random.coin_flip() * 1.0
        region = {
            "roi_start": fn.stack(0 * flip, flip),
            "roi_end": fn.stack(0 * flip + 1, 1 - flip),
        }
        return sample["id"], fn.resize(image, size=[SIDE, SIDE], roi_relative=True, **region)

    pipe = pipeline()
    pipe.build()
    for _ in range(RECORDS // BATCH):
        ids, images = pipe.run()
        yield np.array(ids.as_array()).ravel(), images.as_array()


CONTENDERS = {
    "torchrecords": partial(ours, partial(our_loader, 0)),
    "torchrecords, 2 workers": partial(ours, cache(partial(our_loader, 2))),
    "tf.data": tf_data,
    "DALI": dali,
}
PEERS = ("tf.data", "DALI")


def warm_up(name):
    """Imports and first-call costs are not timed. A loader that is kept has to finish its epoch."""
    for _ in islice(CONTENDERS[name](), None if name.endswith("workers") else 2):
        pass


def epoch(name):
    started, cpu, delivered = time.perf_counter(), cpu_seconds(), []
    for ids, images in CONTENDERS[name]():
        assert (images.shape, images.dtype) == ((BATCH, SIDE, SIDE, 3), np.uint8)
        delivered += ids.tolist()
    seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu
    assert sorted(delivered) == list(range(RECORDS)), "ids are missing or repeated"
    return RECORDS / seconds, cpu / RECORDS * 1e6


def report(results):
    rates = {name: [rate for rate, _ in runs] for name, runs in results.items()}
    peer = max((median(rates[name]) for name in PEERS if name in rates), default=math.nan)
    print("| | Crops a second | Slowest to fastest run | CPU µs a crop | To the faster peer |")
    print("| --- | --- | --- | --- | --- |")
    for name, runs in results.items():
        rate, spread = median(rates[name]), f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}"
        cpu = median(cpu for _, cpu in runs)
        print(f"| {name} | {rate:,.0f} | {spread} | {cpu:,.0f} | {rate / peer:.2f} |")
    print(f"\nThe target for torchrecords is {TARGET}.")


def main():
    has_dali = find_spec("nvidia") and find_spec("nvidia.dali")
    usable = [name for name in CONTENDERS if name != "DALI" or has_dali]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=usable, default=usable)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    prepare()
    report(in_turns(epoch, arguments.contenders, arguments.runs, warm_up))


if __name__ == "__main__":
    main()
