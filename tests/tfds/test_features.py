"""Choosing and decoding features. `test_tensorflow.py` has what today's TFDS writes."""

import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.images.pictures import png
from tests.support import PUBLIC, ids, needs_public, plain
from tests.tfds.folders import group, image, old, prepared, sequence, tensor
from torchrecords._cli import main


def folder_with(path, features, info=None, prefix="name"):
    records = [{"id": n, "label": n % 2, "words": [b"a"] * n, "undeclared": 1.0} for n in range(5)]
    return prepared(path, features, [records[:3], records[3:]], info, prefix)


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


def test_there_is_a_name_for_each_class_or_none_at_all(tmp_path):
    folder, names = folder_with(tmp_path, OLD), tmp_path / "label.labels.txt"
    for text, expected in {b"cat\rdog\r": {"label": ["cat", "dog"]}, b"": {}}.items():
        names.write_bytes(text)
        assert tr.load_tfds(folder, "train").class_names == expected
    names.write_bytes(b"cat\n")
    with pytest.raises(ValueError, match=r"labels\.txt has 1 names.* 2 classes"):
        tr.load_tfds(folder, "train")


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
        ({"fileFormat": "parquet"}, "train", None, "'parquet'"),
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


def test_a_subclass_in_the_old_form_is_known_by_its_settings(tmp_path):
    def renamed(node):
        return node | {"type": "my.Own"}

    inner = {"x": renamed(sequence(renamed(tensor("int8")))), "y": renamed(image(1, 1, 1))}
    record = {"own/x": [1, 2], "own/y": grey(9, side=1)}
    folder = prepared(tmp_path, {"own": renamed(group(**inner))}, [[record]])
    sample = tr.load_tfds(folder, "train", decode_images=True)[0]
    assert plain(sample) == {"own": {"x": [1, 2], "y": [[[9]]]}}


def grey(level, side=2):
    return png(np.full((side, side, 1), level), "grey", 8)


@pytest.fixture
def robot(tmp_path):
    cameras = group(front=image(2, 2, 1), wrist=image(2, 2, 1))
    features = {"goal": image(2, 2, 1), "steps": sequence(group(seen=cameras, act=tensor("int8")))}
    episode = {"goal": grey(1), "steps/act": [5, 6]}
    episode |= {f"steps/seen/{camera}": [grey(2), grey(3)] for camera in ("front", "wrist")}
    broken = episode | {"steps/seen/wrist": [grey(2), grey(3)[:-9]], "goal": grey(1, side=3)}
    return prepared(tmp_path, features, [[episode, broken]])


def by_path(sample, prefix=""):
    if not hasattr(sample, "items"):
        return {prefix.lstrip("/"): sample}
    return {
        p: v for key, inner in sample.items() for p, v in by_path(inner, f"{prefix}/{key}").items()
    }


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("goal", ["goal"]),
        (["steps/seen/front", "goal"], ["goal", "steps/seen/front"]),
        ({"steps/seen"}, ["steps/seen/front", "steps/seen/wrist"]),
        ({"goal": False, "steps": {"seen": {"wrist": True}}}, ["steps/seen/wrist"]),
        ({"steps": ["seen/front"]}, ["steps/seen/front"]),
        ([], []),
    ],
    ids=str,
)
def test_features_and_decode_images_take_the_same_paths(robot, paths, expected):
    assert sorted(by_path(tr.load_tfds(robot, "train", features=paths)[0])) == expected
    sample = by_path(tr.load_tfds(robot, "train", decode_images=paths)[0])
    decoded = [path for path, value in sample.items() if getattr(value, "ndim", 0) > 2]
    assert (len(sample), sorted(decoded)) == (4, expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"decode_images": ["steps/act"]}, r"no image 'steps/act' among \['goal', 'steps/seen/f"),
        ({"decode_images": "steps/se"}, "no image 'steps/se'"),
        ({"features": {"goal": tr.Feature(bytes)}}, "features takes paths.*Feature"),
        ({"on_corrupt": "ignore"}, "on_corrupt must be"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(robot, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tr.load_tfds(robot, "train", **options)


@pytest.mark.parametrize(
    ("path", "words"),
    [("steps/seen/wrist", "truncated"), ("goal", r"\(3, 3, 1\), not \(2, 2, 1\)")],
)
def test_an_image_that_cannot_be_decoded_names_its_record(robot, path, words):
    with pytest.raises(tr.FeatureError, match=f"'{path}'.*{words}.*decode_images=") as caught:
        tr.load_tfds(robot, "train", decode_images=path).read_batch([0, 0, 1, 0])
    assert caught.value.record == 1


def test_spans_decode_only_the_frames_that_they_hold(robot):
    episodes = tr.load_tfds(robot, "train", features="steps", decode_images=True)
    steps = episodes.spans("steps", {"seen": [0]})
    assert steps[2]["steps"]["seen"]["wrist"].unique().tolist() == [2]  # Its next frame is cut.
    with pytest.raises(tr.FeatureError, match="truncated"):
        steps[3]


@pytest.mark.parametrize("indexed", [False, True])
def test_columns_hold_decoded_values_whatever_is_cached(tmp_path, indexed):
    packed = old("feature.Tensor", {"shape": [None], "dtype": "int16", "encoding": "bytes"})
    features = {"big": tensor("uint64"), "packed": packed, "steps": sequence(tensor("int8", 2))}
    records = [{"big": n, "packed": bytes(2 * n), "steps": [1, 2] * n} for n in (1, 3)]
    folder = prepared(tmp_path, features, [records])
    if indexed:
        options = ["--column", "big", "--lengths", "packed", "--lengths", "steps"]
        assert main(["index", str(folder), *options]) == 0
    for _ in range(2):
        dataset = tr.load_tfds(folder, "train")
        np.testing.assert_array_equal(dataset.column("big"), np.uint64([1, 3]), strict=True)
        assert dataset.column("packed", lengths=True).tolist() == [1, 3]
        assert dataset.column("steps", lengths=True).tolist() == [1, 3]


def layout(value):
    if isinstance(value, tr.Ragged):
        return "Ragged", layout(value.values)
    if isinstance(value, list):
        return list(map(layout, value))
    return tuple(value.shape) if torch.is_tensor(value) else type(value)


TEXT = old("text_feature.Text", {})
OPTIONAL = old("feature.Tensor", {"shape": [2], "dtype": "int8", "optional": True})
NESTED = {"x/ragged_flat_values": [1, 2, 3], "x/ragged_row_lengths_0": [1, 2]}


@pytest.mark.parametrize(
    ("feature", "record", "in_sample", "in_batch"),
    [
        (tensor("int8"), {"x": 1}, (), (2,)),
        (tensor("int8", 3, 1), {"x": [1, 2, 3]}, (3, 1), (2, 3, 1)),
        (tensor("int8", None, 1), {"x": [1, 2, 3]}, (3, 1), ("Ragged", (6, 1))),
        (tensor("int8", 1, None), {"x": [1, 2, 3]}, (1, 3), [(1, 3)] * 2),
        (OPTIONAL, {"x": [1, 2]}, (1, 2), ("Ragged", (2, 2))),
        (OPTIONAL, {}, (0, 2), ("Ragged", (0, 2))),
        (TEXT, {}, str, [str] * 2),
        (tensor("string", 1), {"x": b"a"}, [bytes], [[bytes]] * 2),
        (image(2, 2, 1), {"x": grey(0)}, (2, 2, 1), (2, 2, 2, 1)),
        (image(None, None, 3), {"x": grey(0)}, (2, 2, 3), [(2, 2, 3)] * 2),
        (sequence(image(2, 2, 1)), {"x": [grey(0)] * 3}, (3, 2, 2, 1), ("Ragged", (6, 2, 2, 1))),
        (sequence(tensor("int8"), 3), {"x": [1, 2, 3]}, (3,), (2, 3)),
        (sequence(TEXT), {"x": [b"a"]}, [str], [[str]] * 2),
        (sequence(image(None, None, 1)), {"x": [grey(0)]}, [(2, 2, 1)], [[(2, 2, 1)]] * 2),
        (
            sequence(sequence(tensor("int8"))),
            NESTED,
            ("Ragged", (3,)),
            ("Ragged", ("Ragged", (6,))),
        ),
    ],
)
def test_the_layouts_are_those_of_the_manuals_table(tmp_path, feature, record, in_sample, in_batch):
    folder = prepared(tmp_path, {"x": feature}, [[record] * 2])
    dataset = tr.load_tfds(folder, "train", decode_images=True)
    assert layout(dataset[0]["x"]) == in_sample
    for batches in (DataLoader(dataset, 2), tr.IterableRecordDataset(dataset, 2)):
        assert [layout(batch["x"]) for batch in batches] == [in_batch]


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
