"""The half of test_tensorflow.py that runs in TensorFlow's own process."""

import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

F = tfds.features
SLICES = [
    "train[:90%]",
    "train[33%:-10%]",
    "train[2:-3]",
    "train[1shard]",
    "train[:2shard]",
    "test+train[-2:]",
    "all",
]


def leaves(rng, n):
    """For each feature: its connector, and its value in record n."""

    def picture(*shape, dtype=np.uint8):
        return rng.integers(np.iinfo(dtype).max, size=shape, dtype=dtype)

    def tensor(shape, dtype, encoding="none"):
        size = [n % 3 + 1 if s is None else s for s in shape]
        return F.Tensor(shape=shape, dtype=dtype, encoding=encoding), (
            100 * rng.random(size)
        ).astype(dtype)

    def sequence(item, count, **options):
        return F.Sequence(item[0], **options), [item[1]] * count

    step = {"reward": F.Scalar(np.float32), "seen": {"words": F.Sequence(F.Text())}}
    return {
        "id": (F.Scalar(np.int32), n),
        "flag": (F.Scalar(np.bool_), n % 2 == 0),
        "big": (F.Scalar(np.uint64), np.uint64(2**64 - 1 - n)),
        "text": (F.Text(), "é" * n),
        "blob": (F.Tensor(shape=(), dtype=np.str_), "raw"),
        "label": (F.ClassLabel(names=["cat", "dog", "a bird"]), n % 3),
        "matrix": tensor((2, 3), np.float64),
        "half": tensor((2,), np.float16),
        "rows": tensor((None, 2), np.int64),
        "columns": tensor((2, None), np.int16),
        "packed": tensor((2, 2), np.float64, "bytes"),
        "zipped": tensor((None, 2), np.int32, "zlib"),
        "any_shape": tensor((None, None), np.uint8, "zlib"),
        "image": (F.Image(shape=(4, 5, 3)), picture(4, 5, 3)),
        "grey": (F.Image(shape=(None, None, 1)), picture(2 + n, 3, 1)),
        "deep": (F.Image(shape=(2, 2, 1), dtype=np.uint16), picture(2, 2, 1, dtype=np.uint16)),
        "depth": (F.Image(shape=(2, 2, 1), dtype=np.float32), rng.random((2, 2, 1), np.float32)),
        "audio": (F.Audio(), np.arange(n + 1)),
        "translation": (F.Translation(["en", "fr"]), {"en": "yes", "fr": "oui"}),
        "list": sequence(tensor((2,), np.int32), n % 3),
        "pair": sequence(tensor((), np.float32), 2, length=2),
        "lists": sequence(sequence(tensor((), np.int64), n % 2), n % 3),
        "frames": sequence((F.Image(shape=(2, 2, 3)), picture(2, 2, 3)), n % 3),
        "pieces": sequence(tensor((2,), np.int16, "zlib"), n % 3),
        "objects": sequence(
            (
                {"kind/name": F.ClassLabel(names=["x", "y"]), "box": F.BBoxFeature()},
                {"kind/name": "y", "box": F.BBox(0.0, 0.25, 0.5, 1.0)},
            ),
            n % 2,
        ),
        "steps": (
            F.Dataset(step),
            [{"reward": t / 2, "seen": {"words": ["w"] * (t + 1)}} for t in range(n % 3 + 1)],
        ),
    }


class Everything(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {key: leaf[0] for key, leaf in leaves(np.random.default_rng(0), 0).items()}
        return tfds.core.DatasetInfo(builder=self, features=F.FeaturesDict(features))

    def _split_generators(self, _):
        return {
            "train": self._generate_examples(range(15)),
            "test": self._generate_examples(range(15, 18)),
        }

    def _generate_examples(self, numbers):
        for n in numbers:
            yield n, {key: leaf[1] for key, leaf in leaves(np.random.default_rng(n), n).items()}


def as_lists(value):
    if isinstance(value, tf.data.Dataset):
        return _by_key(list(map(as_lists, value)))
    if isinstance(value, dict):
        return {key: as_lists(inner) for key, inner in value.items()}
    return (
        value.to_list()
        if isinstance(value, tf.RaggedTensor)
        else np.array(value.numpy(), object).tolist()
    )


def _by_key(steps):
    return (
        {key: _by_key([s[key] for s in steps]) for key in steps[0]}
        if isinstance(steps[0], dict)
        else steps
    )


def write_tfds(folder):
    builder = Everything(data_dir=folder / "tfds")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    )
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    only_ids = tfds.decode.PartialDecoding({"id": True})
    return {
        "train": [as_lists(record) for record in builder.as_dataset("train", read_config=in_order)],
        "slices": {
            split: [
                int(r["id"])
                for r in builder.as_dataset(split, read_config=in_order, decoders=only_ids)
            ]
            for split in SLICES
        },
    }


def read_written(path):
    compression = path.name.partition("-")[0].replace("plain", "")
    context = {"ints": tf.int64, "floats": tf.float32, "texts": tf.string, "empty": tf.float32}
    context = {key: tf.io.RaggedFeature(dtype) for key, dtype in context.items()}
    lists = {"steps": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True)}
    found = []
    for record in tf.data.TFRecordDataset(str(path), compression):
        values, steps = tf.io.parse_single_sequence_example(record, context, lists)
        assert as_lists(tf.io.parse_single_example(record, context)) == as_lists(values)
        found.append(as_lists(values | steps))
    return found


if __name__ == "__main__":
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # TFDS would look for a copy online.
    folder = Path(sys.argv[1])
    written = {path.name: read_written(path) for path in sorted(folder.glob("written/[!.]*"))}
    (folder / "results").write_bytes(pickle.dumps({"written": written, **write_tfds(folder)}))
