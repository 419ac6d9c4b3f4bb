"""The half of test_tensorflow.py that runs in TensorFlow's own process."""

import io
import math
import pickle
import sys
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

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

TENSOR_TYPES = ["bool", "bfloat16", "string", "complex64", "complex128"]
TENSOR_TYPES += [f"float{bits}" for bits in (16, 32, 64)]
TENSOR_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def subclass(connector):
    return type(f"My{connector.__name__}", (connector,), {})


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

    def animation(count):
        first, *rest = (Image.fromarray(picture(3, 2, 3)) for _ in range(count))
        first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=rest)
        return gif.getvalue()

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
        "gif": (F.Image(shape=(None, 3, 2, 3)), animation(n % 3 + 1)),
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
        "maybe": (F.Text(optional=True), None if n % 2 else "here"),
        "perhaps": (F.Tensor(shape=(2,), dtype=np.int32, optional=True), [n, 1] if n % 2 else None),
        "even": sequence((F.Tensor(shape=(None,), dtype=np.int64), [n] * (n % 3 + 1)), 2, length=2),
        "mask": (F.LabeledImage(labels=["sky", "road"], shape=(2, 2, 1)), picture(2, 2, 1) % 2),
        "stereo": sequence((F.Image(shape=(None, None, 3)), picture(1 + n, 2, 3)), 2, length=2),
        "own": (
            subclass(F.FeaturesDict)(
                {
                    "image": subclass(F.Image)(shape=(2, 2, 3)),
                    "video": subclass(F.Video)(shape=(2, 2, 2, 3)),
                    "label": subclass(F.ClassLabel)(names=["no", "yes"]),
                    "box": subclass(F.BBoxFeature)(),
                    "audio": subclass(F.Audio)(),
                    "scalars": subclass(F.Sequence)(subclass(F.Scalar)(np.int8)),
                    "text": subclass(F.Text)(),
                    "fixed": subclass(F.Translation)(["en"]),
                    "any": subclass(F.TranslationVariableLanguages)(["en", "fr"]),
                }
            ),
            {
                "image": picture(2, 2, 3),
                "video": picture(2, 2, 2, 3),
                "label": n % 2,
                "box": F.BBox(0.0, 0.25, 0.5, 1.0),
                "audio": np.arange(n + 1),
                "scalars": [n] * (n % 3),
                "text": "mine",
                "fixed": {"en": "yes"},
                "any": {"fr": ["oui", "si"]},
            },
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
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    return np.array(value.numpy(), object if value.dtype == tf.string else None).tolist()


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


def decode_by_tfds(folder, pictures):
    """Every PNG under every dtype and number of channels that an Image may declare."""
    features = {
        f"{dtype}-{channels}": F.Image(shape=(None, None, channels), dtype=np.dtype(dtype))
        for dtype in ("uint8", "uint16")
        for channels in (None, 1, 3, 4)
    }

    class Pngs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            schema = F.FeaturesDict({"name": F.Text(), **features})
            return tfds.core.DatasetInfo(builder=self, features=schema)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for name, data in pictures.items():
                if name.endswith("png"):
                    yield name, {"name": name, **dict.fromkeys(features, data)}

    builder = Pngs(data_dir=folder / "tfds")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return {r.pop("name").decode(): r for r in builder.as_dataset("train").as_numpy_iterator()}


def decode_pictures(pictures):
    """By name, channels and dtype, for each of those that TensorFlow takes."""
    found = {}
    for (name, data), channels in product(pictures.items(), (0, 1, 3, 4)):
        with suppress(tf.errors.InvalidArgumentError):
            if name.endswith("jpg"):
                accurate = tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE")
                found[name, channels, "uint8"] = accurate.numpy()
                continue
            for dtype in ("uint8", "uint16", "float32"):
                pixels = tf.io.decode_image(data, channels, dtype, expand_animations=False)
                found[name, channels, dtype] = pixels.numpy()
    return found


def serialize_tensors():
    """(dtype, shape, message, values), as serialize_tensor writes it and with values in a list."""
    rng, found = np.random.default_rng(0), []
    for name, shape in product(TENSOR_TYPES, [(), (3,), (2, 0), (2, 1, 3), (1, 2, 1, 1, 2, 1, 2)]):
        dtype, count = tf.as_dtype(name), math.prod(shape)
        if name == "string":
            values = np.array([rng.bytes(n % 4) + b"\0" * (n % 2) for n in range(count)], object)
        elif dtype.is_integer:
            values = np.frombuffer(rng.bytes(count * dtype.size), name)
        else:
            values = rng.integers(-2, 3, count) / 3 * (1 + 2j if dtype.is_complex else 1)
            values = values.astype(dtype.as_numpy_dtype)
        messages = [tf.io.serialize_tensor(tf.constant(values, dtype, shape)).numpy()]
        for listed in (values[:1], values[:0]):
            proto = tf.make_tensor_proto(listed, dtype)
            proto.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
            messages.append(proto.SerializeToString())
        for message in messages:
            parsed = tf.io.parse_tensor(message, dtype)
            parsed = tf.cast(parsed, tf.float32) if name == "bfloat16" else parsed
            found.append((name, shape, message, as_lists(parsed)))
    return found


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
    pictures = pickle.loads((folder / "pictures").read_bytes())
    results = {
        "written": written,
        **write_tfds(folder),
        "pngs": decode_by_tfds(folder, pictures),
        "pictures": decode_pictures(pictures),
        "default_jpeg": tf.io.decode_image(pictures["420.jpg"]).numpy(),
        "tensors": serialize_tensors(),
    }
    (folder / "results").write_bytes(pickle.dumps(results))
