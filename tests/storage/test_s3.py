"""Against a real S3 server on loopback, which `.ci/run` names in TORCHRECORDS_TEST_S3."""

import uuid

import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.stores import s3_endpoint, s3_options
from tests.support import PUBLIC, ids, needs_public, numbered, open_numbered


@pytest.fixture(scope="module")
def options():
    return s3_options(s3_endpoint())


@pytest.fixture(scope="module")
def s3(options):
    import s3fs

    return s3fs.S3FileSystem(**options)


@pytest.fixture
def folder(s3, tmp_path):
    """A URL with 90 records in three files, beside a sidecar."""
    url = f"s3://records/{uuid.uuid4().hex}"
    for number, compression in enumerate([None, "GZIP", "ZLIB"]):
        numbered(tmp_path / "data", 30, 30 * number, compression, filler=2000)
        s3.put_file(str(tmp_path / "data"), f"{url}/part-0000{number}-of-00003")
    s3.pipe_file(f"{url}/_SUCCESS", b"")
    return url


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["", "/", "/part-*", "/*", "/part@3"])
def test_directories_globs_and_shard_specs(folder, options, suffix):
    assert ids(DataLoader(open_numbered(folder + suffix, storage_options=options), 16)) == list(
        range(90)
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_make_their_own_connections(folder, options, method):
    stream = tr.IterableRecordDataset(
        open_numbered(folder, storage_options=options), 8, shuffle=True
    )
    loader = tr.RecordLoader(stream, num_workers=2, multiprocessing_context=method)
    assert sorted(ids(loader)) == sorted(ids(stream)) == list(range(90))


def test_an_index_built_beside_the_data_serves_other_machines(
    folder, options, scans, monkeypatch, tmp_path
):
    built = tr.build_index(folder, storage_options=options)
    assert built[0] == f"{folder}/.torchrecords/part-00000-of-00003.index"
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(tmp_path / "another"))
    scans.clear()
    assert len(tr.TFRecordDataset(f"{folder}/**", storage_options=options)) == 90
    assert tr.build_index(folder, storage_options=options) == built
    assert scans == []


def test_readers_whole_files_and_the_cache(folder, options, s3, tmp_path):
    first = f"{folder}/part-00000-of-00003"
    assert len(list(tr.TFRecordReader(folder, storage_options=options))) == 90
    assert tr.read_file(first, storage_options=options) == s3.cat_file(first)
    assert tr.WholeFileDataset(folder, storage_options=options).read_batch([0, 1]) == [
        b"",
        s3.cat_file(first),
    ]
    assert (
        tr.FixedLengthRecordReader(first, 1, header_bytes=0, storage_options=options).read()[1]
        == s3.cat_file(first)[:1]
    )
    dataset = open_numbered(folder, storage_options=options, cache_dir=tmp_path / "copies")
    s3.rm_file(first)
    assert ids([dataset.read_batch([89, 0])]) == [89, 0]
    with pytest.raises(FileNotFoundError):
        tr.read_file(first, storage_options=options)


def test_a_wrong_key_is_refused_without_being_shown(folder, options):
    with pytest.raises(PermissionError) as caught:
        tr.TFRecordDataset(f"{folder}/part@3", storage_options={**options, "key": "dummy-wrong"})
    assert "dummy" not in str(caught.value)


@needs_public
def test_a_tfds_folder(options, s3):
    url = f"s3://records/{uuid.uuid4().hex}"
    for file in (PUBLIC / "octo-models__octo/bridge_dataset/1.0.0").iterdir():
        s3.put_file(str(file), f"{url}/{file.name}")
    assert len(tr.load_tfds(url, "val[:20%]", storage_options=options)[4]["steps"]["action"]) == 10
