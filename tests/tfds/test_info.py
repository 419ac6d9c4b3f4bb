"""`torchrecords info` on a TFDS folder."""

import json

import pytest

import torchrecords as tr
from tests.support import ids
from tests.tfds.folders import image, numbered, prepared, sequence, tensor
from torchrecords._cli import main


@pytest.mark.parametrize("given", ["name", "name/small", "name/small/1.1.0"])
def test_it_shows_the_splits_and_a_call_that_works(tmp_path, capsys, given):
    numbered(tmp_path / "name/small/1.0.0", [9])
    numbered(tmp_path / "name/small/1.1.0", [0, 1], [2])
    assert main(["info", str(tmp_path / given)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert ["train", "3", "2"] in map(str.split, lines)
    assert ids(eval(lines[-1], {"tr": tr})) == [0, 1, 2]


def test_the_call_decodes_images_and_leaves_out_what_cannot_be_read(tmp_path, capsys):
    odd = {"type": "my.Feature", "content": {}}
    features = {"frames": sequence(image(None, 4, 3)), "id": tensor("int64"), "odd": odd}
    assert main(["info", "--json", str(prepared(tmp_path, features, [[{"id": 5}]]))]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["features"]["frames"] == {"type": "uint8 image", "shape": [None, None, 4, 3]}
    assert "decode_images=True" in report["code"]
    assert ids(eval(report["code"], {"tr": tr})) == [5]


def test_several_configs_are_listed(tmp_path, capsys):
    for config in ("large", "small"):
        numbered(tmp_path / config / "1.0.0", [0])
    assert main(["info", str(tmp_path)]) == 2
    assert "large/1.0.0, small/1.0.0" in capsys.readouterr().err


def test_shards_that_are_named_are_described_as_files(tmp_path, capsys):
    assert main(["info", f"{numbered(tmp_path, [0, 1], [2])}/*.tfrecord*"]) == 0
    assert "3 records in 2 files" in capsys.readouterr().out


def test_head_takes_the_folders_that_info_takes(tmp_path, capsys):
    numbered(tmp_path / "name" / "1.0.0", range(2), range(2, 9))
    for folder in ("name", "name/1.0.0"):
        assert main(["head", str(tmp_path / folder), "--json"]) == 0
        records = json.loads(capsys.readouterr().out)["records"]
        assert [record["features"]["id"]["values"] for record in records] == [[0], [1], [2]]
