"""TensorFlow reads what we write, and we read what it and TensorFlow Datasets write."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import torchrecords as tr
from tests.images.pictures import every_picture
from tests.support import ROOT, example, ids, noise, plain, python, require, write

RECORDS = [
    {
        "ints": [-1, 2**63 - 1] * n,
        "floats": [0.5] * n,
        "texts": [noise(300_000, n), b"\0"],
        "empty": [],
    }
    for n in range(12)
]
STEPS = [[[n, -n]] * (n % 3) for n in range(12)]
PICTURES = every_picture()

pytestmark = pytest.mark.slow


def as_bytes(value):
    if isinstance(value, dict):
        return {key: as_bytes(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(as_bytes, value))
    return value.encode() if isinstance(value, str) else value


def test_beside_tensorflow(tmp_path):
    """One test, as each test process would start TensorFlow again, which takes longest of all."""
    require("tensorflow", "tensorflow_datasets")
    for compression in ("", "GZIP", "ZLIB"):
        path = tmp_path / "written" / (compression or "plain")
        with tr.TFRecordWriter(path, compression_type=compression, records_per_shard=7) as writer:
            for record, steps in zip(RECORDS, STEPS, strict=True):
                writer.write(record, sequence_features={"steps": steps} if steps else None)
    (tmp_path / "pictures").write_bytes(pickle.dumps(PICTURES))
    python(ROOT / "tests" / "integration" / "tensorflow_side.py", tmp_path)
    theirs = pickle.loads((tmp_path / "results").read_bytes())

    check_it_reads_what_we_write(theirs["written"])
    check_every_kind_of_tfds_feature(tmp_path / "tfds" / "everything", theirs["train"])
    check_slices(tmp_path / "tfds" / "everything", theirs["slices"])
    check_every_png_under_every_declaration(tmp_path / "tfds" / "pngs", theirs["pngs"])
    check_decode_image(theirs["pictures"], theirs["default_jpeg"])
    check_serialized_tensors(tmp_path / "tensors", theirs["tensors"])


def check_it_reads_what_we_write(shards):
    expected = [record | {"steps": steps} for record, steps in zip(RECORDS, STEPS, strict=True)]
    assert [record for shard in shards.values() for record in shard] == expected * 3


def check_every_kind_of_tfds_feature(folder, records):
    dataset = tr.load_tfds(folder, "train", decode_images=True)
    samples = list(dataset)
    for record in records:  # TFDS fills a missing value with the type's least.
        record["perhaps"] = [record["perhaps"]] if record["perhaps"][0] > -(2**31) else []
    assert as_bytes(plain(samples)) == records
    assert dataset.class_names == {
        "label": ["cat", "dog", "a bird"],
        "mask": ["sky", "road"],
        "objects/kind/name": ["x", "y"],
        "own/label": ["no", "yes"],
    }
    batch = plain(next(iter(DataLoader(dataset, 15, num_workers=1))))
    assert batch == plain(default_collate(samples))
    assert batch == plain(next(iter(tr.IterableRecordDataset(dataset, 15))))
    for key in ("lists", "grey", "frames", "any_shape", "stereo", "even"):
        assert batch[key] == [record[key] for record in records]
    assert tr.load_tfds(folder, "test")[0]["image"].startswith(b"\x89PNG")


def check_slices(folder, slices):
    assert {split: ids(tr.load_tfds(folder, split, features="id")) for split in slices} == slices


def check_every_png_under_every_declaration(folder, expected):
    found = {
        sample.pop("name"): sample for sample in tr.load_tfds(folder, "train", decode_images=True)
    }
    assert found.keys() == expected.keys() == {name for name in PICTURES if name.endswith("png")}
    for name, by_declaration in expected.items():
        for declared, pixels in by_declaration.items():
            ours = found[name][declared].numpy()
            np.testing.assert_array_equal(ours, pixels, f"{name} as {declared}", strict=True)


def check_decode_image(expected, default_jpeg):
    assert {name for name, _, _ in expected} == PICTURES.keys()
    for (name, channels, dtype), pixels in expected.items():
        ours = tr.decode_image(PICTURES[name], channels=channels, dtype=getattr(torch, dtype))
        np.testing.assert_array_equal(ours.numpy(), pixels, f"{name} {channels}", strict=True)
    # TensorFlow's default is a faster, less exact DCT.
    difference = np.abs(tr.decode_image(PICTURES["420.jpg"]).numpy() - default_jpeg.astype(int))
    assert 0 < difference.mean() < 1.5 and difference.max() < 10


def check_serialized_tensors(folder, tensors):
    for number, (name, shape, message, values) in enumerate(tensors):
        dtype = bytes if name == "string" else getattr(torch, name)
        features = {"x": tr.Feature(dtype, shape, serialized=True)}
        dataset = tr.TFRecordDataset(write(folder / str(number), [example(x=message)]), features)
        for found in (tr.parse_tensor(message), dataset[0]["x"]):
            assert plain(found) == values, (name, shape, message)
            assert name == "string" or (found.dtype, found.shape) == (dtype, shape)
