"""A real folder, and metadata in forms that today's TFDS no longer writes."""

import json

import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import PUBLIC, example, ids, needs_public, plain, write

OURS = "tensorflow_datasets.core.features."


def old(name, content):
    return {"type": OURS + name, "content": content}


def folder_with(path, features, info=None, prefix="name"):
    records = [example(id=n, label=n % 2, words=[b"a"] * n, undeclared=1.0) for n in range(5)]
    for number, part in enumerate([records[:3], records[3:]]):
        write(path / f"{prefix}-train.tfrecord-0000{number}-of-00002", part)
    splits = [{"name": "train", "shardLengths": ["3", "2"]}]
    (path / "dataset_info.json").write_text(
        json.dumps({"name": "name", "splits": splits, **(info or {})})
    )
    (path / "features.json").write_text(
        json.dumps(old("features_dict.FeaturesDict", features)), "utf-8-sig"
    )
    return path


OLD = {
    "id": old("feature.Tensor", {"shape": [], "dtype": "int32"}),
    "label": old("class_label_feature.ClassLabel", {"num_classes": 2}),
    "words": old(
        "sequence_feature.Sequence", {"feature": old("text_feature.Text", {}), "length": None}
    ),
}


@pytest.mark.parametrize("prefix", ["name", "renamed"])
def test_the_old_form_with_names_and_undeclared_keys(tmp_path, prefix):
    (tmp_path / "label.labels.txt").write_bytes(b"cat\r\ndog\r\n")
    dataset = tr.load_tfds(folder_with(tmp_path, OLD, prefix=prefix), "train")
    assert plain(dataset[3]) == {"id": 3, "label": 1, "words": ["a"] * 3}
    assert (dataset[3]["id"].dtype, dataset.class_names) == (torch.int32, {"label": ["cat", "dog"]})


def test_the_form_in_between_which_wraps_protos(tmp_path):
    content = {"shape": {}, "dtype": "int64", "encoding": "none"}
    wrapped = [
        old("tensor_feature.Tensor", c) | {"proto_cls": "TensorFeature"}
        for c in (content, json.dumps(content))
    ]
    folder = folder_with(tmp_path, dict(zip(["id", "label"], wrapped, strict=True)))
    assert plain(tr.load_tfds(folder, "train")[3]) == {"id": 3, "label": 1}


def test_a_slice_opens_only_its_shards_and_takes_the_usual_options(tmp_path, scans):
    options = {
        "index_dir": tmp_path / "indexes",
        "mmap": True,
        "transform": lambda s: {"id": -s["id"]},
    }
    dataset = tr.load_tfds(folder_with(tmp_path, OLD), "train[-1:]", **options)
    assert (ids(tr.IterableRecordDataset(dataset, shuffle="window")), dataset.locate(0).record) == (
        [-4],
        1,
    )
    assert len(scans) == len(list((tmp_path / "indexes").iterdir())) == 1
    assert len(tr.load_tfds(tmp_path, "train[2:2]")) == 0


@pytest.mark.parametrize(
    ("info", "split", "features", "words"),
    [
        ({"fileFormat": "array_record"}, "train", None, "'array_record'"),
        ({}, "test", None, r"no split 'test'.*\['train'\]"),
        ({}, "train[:6]", None, "out of bounds"),
        ({}, "train[1%:2shard]", None, "Cannot read"),
        ({}, "train", ["lab"], "no feature 'lab'"),
        ({}, "train", ["odd"], "'odd' is a 'my.Feature'"),
        ({"splits": 3}, "train", None, "dataset_info.json"),
    ],
)
def test_what_is_not_there_or_not_supported_is_named(tmp_path, info, split, features, words):
    folder = folder_with(tmp_path, OLD | {"odd": {"type": "my.Feature", "content": {}}}, info)
    with pytest.raises(ValueError, match=words):
        tr.load_tfds(folder, split, features=features or ["id"])


def test_counts_are_checked_and_nesting_is_limited(tmp_path):
    folder = folder_with(tmp_path, OLD, {"splits": [{"name": "train", "shardLengths": ["3", "3"]}]})
    with pytest.raises(tr.CorruptRecordError, match=r"00001-of-00002: it has 2 records.*says 3"):
        tr.load_tfds(folder, "train")
    with pytest.raises(FileNotFoundError, match="folder of one version"):
        tr.load_tfds(tmp_path / "above", "train")
    deep = OLD
    for _ in range(33):
        deep = {"inner": old("features_dict.FeaturesDict", deep)}
    with pytest.raises(ValueError, match="more than 32 deep"):
        tr.load_tfds(folder_with(tmp_path, deep), "train")


@needs_public
def test_rlds_episodes():
    folder = PUBLIC / "octo-models__octo/bridge_dataset/1.0.0"
    manifest = json.loads((PUBLIC / "manifest.json").read_text())["files"]
    stored = next(file for file in manifest if "bridge_dataset-train" in file["path"])["features"]
    batch = next(
        iter(DataLoader(tr.load_tfds(folder, "train", decode_images=True), 25, num_workers=1))
    )
    steps = stored["steps/reward"]["total_values"]
    assert batch["steps"]["action"].values.shape == (steps, 7)
    assert batch["steps"]["observation"]["image_0"].values.shape == (steps, 64, 64, 3)
    assert batch["episode_metadata"]["has_language"].dtype == torch.bool
    chosen = tr.load_tfds(folder, "train[:90%]+val[-1:]", features=["steps/observation/image_0"])
    assert len(chosen) == 23
    assert chosen[0]["steps"]["observation"]["image_0"][0].startswith(b"\xff\xd8")
