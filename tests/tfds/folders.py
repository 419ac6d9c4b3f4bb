"""TFDS folders written by hand, so that no test here waits for TensorFlow to start."""

import json

from tests.riegeli import write_array_record
from tests.support import example, write

OURS = "tensorflow_datasets.core.features."


def old(name, content):
    return {"type": OURS + name, "content": content}


def tensor(dtype, *shape):
    return old("feature.Tensor", {"shape": shape, "dtype": dtype})


def image(*shape, dtype="uint8"):
    return old("image_feature.Image", {"shape": shape, "dtype": dtype, "encoding_format": None})


def sequence(feature, length=None):
    return old("sequence_feature.Sequence", {"feature": feature, "length": length})


def group(**features):
    return old("features_dict.FeaturesDict", features)


def prepared(path, features, shards, info=None, prefix="name"):
    """A folder whose split "train" has these shards, each a list of dicts of stored values."""
    format = "array_record" if (info or {}).get("fileFormat") == "array_record" else "tfrecord"
    for number, shard in enumerate(shards):
        name = f"{prefix}-train.{format}-{number:05d}-of-{len(shards):05d}"
        store = write_array_record if format == "array_record" else write
        store(path / name, [example(**record) for record in shard])
    splits = [{"name": "train", "shardLengths": [str(len(shard)) for shard in shards]}]
    (path / "dataset_info.json").write_text(
        json.dumps({"name": "name", "splits": splits, **(info or {})})
    )
    (path / "features.json").write_text(json.dumps(group(**features)), "utf-8-sig")
    return path


def numbered(path, *shards):
    """Each shard is a range of ids."""
    return prepared(path, {"id": tensor("int64")}, [[{"id": n} for n in ids] for ids in shards])
