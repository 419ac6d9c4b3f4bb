"""Whole files with their paths."""

import os
import pickle
import re
import runpy

import pytest

import torchrecords as tr
from tests.support import ROOT, everything

FILES = {"bee/1.bin": b"\0\0b", "ant/é.bin": b"", "ant/2.bin": b"a\0"}


@pytest.fixture
def folder(tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_a_sample_has_its_files_path_and_exact_bytes(folder):
    dataset = pickle.loads(pickle.dumps(tr.WholeFileDataset(folder, paths=True)))
    expected = [{"path": str(folder / name), "data": FILES[name]} for name in sorted(FILES)]
    assert list(map(dict, everything(dataset))) == expected
    (batch,) = tr.IterableRecordDataset(dataset, 3)
    assert dict(batch) == {key: [sample[key] for sample in expected] for key in ("path", "data")}
    assert dataset.column("data", lengths=True).tolist() == [2, 0, 3]


def test_the_column_of_paths_touches_no_file(folder):
    dataset = tr.WholeFileDataset(folder, paths=True)
    for name in FILES:
        os.remove(folder / name)
    assert dataset.column("path").tolist() == [str(folder / name) for name in sorted(FILES)]


def test_a_path_holds_no_credentials(folder, http):
    dataset = tr.WholeFileDataset(f"{http.url}/bee/1.bin?signature=secret", paths=True)
    assert dataset[0] == {"path": f"{http.url}/bee/1.bin", "data": b"\0\0b"}


@pytest.mark.slow
def test_the_example_of_class_folders_learns(tmp_path, capsys):
    example = runpy.run_path(ROOT / "examples" / "class_folders.py")
    example["train"](example["write_data"](tmp_path))
    printed = capsys.readouterr().out
    first, _, last = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert "300 pictures of ant, bee, cat" in printed
    assert last < first
