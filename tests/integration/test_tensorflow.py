"""TensorFlow reads what we write, and we read what TensorFlow Datasets writes."""

import pickle

from torch.utils.data import DataLoader, default_collate

import torchrecords as tr
from tests.support import ROOT, ids, noise, plain, python, require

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


def as_bytes(value):
    if isinstance(value, dict):
        return {key: as_bytes(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(as_bytes, value))
    return value.encode() if isinstance(value, str) else value


def test_both_directions(tmp_path):
    """One test, as starting TensorFlow takes longer than everything that it then does."""
    require("tensorflow", "tensorflow_datasets")
    for compression in ("", "GZIP", "ZLIB"):
        path = tmp_path / "written" / (compression or "plain")
        with tr.TFRecordWriter(path, compression_type=compression, records_per_shard=7) as writer:
            for record, steps in zip(RECORDS, STEPS, strict=True):
                writer.write(record, sequence_features={"steps": steps} if steps else None)
    python(ROOT / "tests" / "integration" / "tensorflow_side.py", tmp_path)
    theirs = pickle.loads((tmp_path / "results").read_bytes())

    expected = [record | {"steps": steps} for record, steps in zip(RECORDS, STEPS, strict=True)]
    assert [record for shard in theirs["written"].values() for record in shard] == expected * 3

    folder = tmp_path / "tfds" / "everything" / "1.0.0"
    dataset = tr.load_tfds(folder, "train", decode_images=True)
    samples = list(dataset)
    assert as_bytes(plain(samples)) == theirs["train"]
    assert dataset.class_names == {
        "label": ["cat", "dog", "a bird"],
        "objects/kind/name": ["x", "y"],
    }
    batch = plain(next(iter(DataLoader(dataset, 15, num_workers=1))))
    assert (
        batch
        == plain(default_collate(samples))
        == plain(next(iter(tr.IterableRecordDataset(dataset, 15))))
    )
    for key in ("lists", "grey", "frames", "any_shape"):
        assert batch[key] == [record[key] for record in theirs["train"]]
    assert tr.load_tfds(folder, "test")[0]["image"].startswith(b"\x89PNG")
    assert {
        split: ids(tr.load_tfds(folder, split, features="id")) for split in theirs["slices"]
    } == theirs["slices"]
