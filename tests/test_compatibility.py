"""What a release promises to keep: its signatures, and everything that users stored with it."""

import inspect
import json
import shutil

import pytest

import torchrecords as tr
from tests.support import GOLDEN, ids, open_numbered


def signatures():
    def spell(function):
        signature = inspect.signature(function)
        bare = [
            p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
        ]
        return str(inspect.Signature(bare))

    for name in tr.__all__:
        value = getattr(tr, name)
        yield name + (
            spell(value.__init__ if inspect.isclass(value) else value)
            if callable(value) and name != "RecordDataset"
            else ""
        )
        ours = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith("torchrecords")]
        for method, member in sorted(
            {k: v for c in reversed(ours) for k, v in vars(c).items()}.items()
        ):
            if not method.startswith("_"):
                yield f"{name}.{method}{spell(member) if callable(member) else ''}"


def test_the_public_signatures_are_pinned():
    """Lines may be added to the file, and keyword arguments to a line. Nothing else may change."""
    assert list(signatures()) == (GOLDEN / "api.txt").read_text().splitlines()


@pytest.fixture
def v1(tmp_path):
    folder = shutil.copytree(GOLDEN / "v1", tmp_path / "v1")
    (folder / ".torchrecords" / "damaged.checked.index").touch()  # It must not predate its data.
    return folder


def test_version_1_indexes_and_written_files_open_without_a_scan(v1, scans, kernels):
    for name, count in {"records": 200, "records.gz": 200, "written.zz": 20}.items():
        dataset = open_numbered(v1 / name)
        assert ids(dataset[n] for n in (count - 1, count // 2, 0)) == [count - 1, count // 2, 0]
    with pytest.warns(UserWarning, match="1 damaged record"):
        assert ids(open_numbered(v1 / "damaged", on_corrupt="skip")) == [0, 1, 3, 4]
    assert (
        tr.FixedLengthRecordDataset(v1 / "records.gz", 8, hop_bytes=1, footer_bytes=4)[-1]
        == b"bottles "
    )
    assert scans == []


@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_version_1_states_resume_in_their_order(v1, shuffle):
    saved = json.loads((v1 / "states.json").read_text())[shuffle]
    stream = tr.IterableRecordDataset(open_numbered(v1 / "records"), 5, shuffle=shuffle, seed=3)
    loader = tr.RecordLoader(stream, num_workers=2)
    loader.load_state_dict(saved["state"])
    assert ids(loader) == saved["rest"]
    assert sorted(saved["consumed"] + saved["rest"]) == list(range(200))


def test_a_version_1_reader_state_restores(v1):
    reader = tr.TFRecordReader(v1 / "records")
    reader.restore_state(json.loads((v1 / "states.json").read_text())["reader"].encode())
    assert reader.read()[1] == tr.TFRecordDataset(v1 / "records")[42]
