"""Nothing that is derived from a file is more readable than the file, at any moment."""

import os
import stat
import sys
import tempfile

import pytest

import torchrecords as tr
from tests.support import documents, everything, open_documents

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def modes(*folders):
    """Of all files but the cache's ledger, which holds only sizes."""
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {stat.S_IMODE(f.stat().st_mode) for f in files if f.name != "ledger"}


def derive(files, folder, **options):
    """Everything that reading can leave behind."""
    for bound in (None, 1 << 20):
        dataset = open_documents(files, cache_dir=folder / str(bound), cache_bytes=bound, **options)
        everything(dataset)
        dataset.column("id")
    dataset.save(folder / "saved")
    return dataset


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_what_is_derived_has_the_files_mode(tmp_path, cache, mode):
    documents(tmp_path / "made/data", [3, 4], compression="GZIP")
    (tmp_path / "in").mkdir()
    path = (tmp_path / "made/data").rename(tmp_path / "in/data")
    path.chmod(mode)
    tmp_path.chmod(0o755)
    for earlier in cache.iterdir():
        earlier.unlink()
    derive(path, tmp_path / "out")
    tr.build_index(path, manifest=tmp_path / "out/manifest")
    assert modes(tmp_path / "in", tmp_path / "out", cache) == {mode}


def test_a_private_folder_makes_its_files_private(tmp_path):
    documents(tmp_path / "in/data", [3, 4], compression="GZIP")
    (tmp_path / "in").chmod(0o700)
    derive(tmp_path / "in/data", tmp_path / "out")
    assert modes(tmp_path / "out") == {0o600}


def test_what_comes_from_a_store_is_private(http, tmp_path_factory, cache):
    documents(http.folder / "data", [3, 4])
    for earlier in cache.iterdir():
        earlier.unlink()
    derive(f"{http.url}/data", folder := tmp_path_factory.mktemp("out"))
    assert modes(folder, cache) == {0o600}


def test_the_cache_follows_a_file_that_is_made_private(tmp_path):
    for mode in (0o644, 0o600):
        if mode == 0o644:
            documents(tmp_path / "data", [3, 4], compression="GZIP")
        (tmp_path / "data").chmod(mode)
        open_documents(tmp_path / "data", cache_dir=tmp_path / "out")
        assert modes(tmp_path / "out") == {mode}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444])
@pytest.mark.parametrize("per_shard", [(None, None), (1, 1), (1, 2)])
def test_a_rewrite_keeps_the_mode_and_its_drafts_allow_no_more(tmp_path, mode, per_shard):
    for number, size in enumerate(per_shard):
        with tr.TFRecordWriter(tmp_path / "data", records_per_shard=size) as writer:
            writer.write(b"a")
            writer.write(b"b")
            assert not number or not any(found & 0o044 & ~mode for found in modes(tmp_path))
        assert modes(tmp_path) == {mode if number else 0o644}
        for path in filter(os.path.isfile, tmp_path.rglob("*")):
            path.chmod(mode)


def test_drafts_in_the_temporary_folder_are_private(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with tr.TFRecordWriter(f"memory://{tmp_path.name}/data") as writer:
        writer.write(b"a")
        assert modes(tmp_path) == {0o600}


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root has all groups")
def test_rights_go_to_the_files_own_group(tmp_path):
    documents(tmp_path / "data", [3, 4], compression="GZIP")
    os.chown(tmp_path / "data", -1, 4321)
    (tmp_path / "data").chmod(0o640)
    derive(tmp_path / "data", tmp_path / "out")
    tr.TFRecordWriter(tmp_path / "data").close()
    files = [tmp_path / "data", *(f for f in (tmp_path / "out").rglob("*") if f.name != "ledger")]
    shared = [path for path in files if stat.S_IMODE(path.stat().st_mode) == 0o640]
    assert len(shared) > 4 and {path.stat().st_gid for path in shared} == {4321}
