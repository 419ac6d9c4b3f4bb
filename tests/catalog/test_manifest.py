import bz2
import gc
import gzip
import json
import os
import pickle
import re
import shutil
import struct

import numpy as np
import pytest

import torchrecords as tr
from tests.fuzz.targets import manifest as fuzz_target
from tests.support import GOLDEN, everything, flip, framed, noise, torchrun, write
from torchrecords._catalog import extents, shards
from torchrecords._cli import main

PAYLOADS = [b"%03d" % number + noise(3000, number) for number in range(40)]
NAMES = [f"part-{number}" for number in range(4)]


def write_shards(folder, compression=None):
    for number, name in enumerate(NAMES):
        write(folder / name, PAYLOADS[10 * number :][:10], compression)


@pytest.fixture
def manifest(tmp_path):
    write_shards(tmp_path / "data")
    tr.build_index(tmp_path / "data", manifest=tmp_path / "data" / "all")
    return tmp_path / "data" / "all"


def trace(dataset):
    """An order, and a state from the middle of it."""
    stream = tr.IterableRecordDataset(dataset, 4, shuffle=True, window_bytes=40_000)
    loader = tr.RecordLoader(stream)
    return [(batch, loader.state_dict()) for batch in loader]


@pytest.mark.parametrize("compression", [None, "GZIP"])
@pytest.mark.parametrize("copies", [False, True])
def test_states_and_orders_are_those_of_the_glob(tmp_path, compression, copies):
    write_shards(tmp_path, compression)
    tr.build_index(tmp_path / "part-*", manifest=tmp_path / "lists" / "train")
    options = {"cache_dir": tmp_path / "copies"} if copies else {}
    listed, globbed = (
        tr.TFRecordDataset(tmp_path / f, **options) for f in ("lists/train", "part-*")
    )
    assert everything(listed) == PAYLOADS
    assert trace(listed) == trace(globbed)
    assert listed.locate(25) == globbed.locate(25)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("layout", [{}, {"header_bytes": 20, "footer_bytes": 10, "hop_bytes": 7}])
def test_one_manifest_serves_any_fixed_layout(tmp_path, compress, layout):
    for number in range(3):
        (tmp_path / f"part-{number}").write_bytes(compress(noise(1000 + 100 * number, number)))
    tr.build_index(tmp_path / "part-*", fixed_length=True, manifest=tmp_path / "all")
    listed, globbed = (
        tr.FixedLengthRecordDataset(tmp_path / f, 10, **layout) for f in ("all", "part-*")
    )
    assert trace(listed) == trace(globbed)
    with pytest.raises(tr.CorruptRecordError, match=r"part-0.*only 6 of its 7 bytes"):
        tr.FixedLengthRecordDataset(tmp_path / "all", 7)


@pytest.mark.filterwarnings("error")
def test_npy_files_keep_their_own_headers(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6, dtype="<i4"))
    np.save(tmp_path / "b.npy", np.arange(6, 9, dtype="<i4").reshape([3] + [1] * 30))
    tr.build_index(tmp_path / "*.npy", fixed_length=True, manifest=tmp_path / "all")
    dataset = tr.FixedLengthRecordDataset(tmp_path / "all", dtype="<i4", header_bytes="npy")
    assert dataset.read_batch(range(len(dataset))).tolist() == list(range(9))


@pytest.mark.slow
def test_a_copy_in_a_store_opens_with_no_request_for_a_shard(store, manifest, scans):
    store.put_folder(manifest.parent)
    dataset = tr.TFRecordDataset(f"{store.url}/all", storage_options=store.options)
    tr.RecordLoader(tr.IterableRecordDataset(dataset, 4, shuffle=True)).state_dict()
    assert len(store.requests) <= 5 and not any("part-" in request for request in store.requests)
    assert pickle.loads(pickle.dumps(dataset))[25] == PAYLOADS[25]
    assert {name for name in NAMES for request in store.requests if name in request} == {"part-2"}
    listed = tr.TFRecordDataset([f"{store.url}/{n}" for n in NAMES], storage_options=store.options)
    assert trace(dataset) == trace(listed)
    assert scans == []


def test_a_manifest_written_in_a_store_knows_each_etag(bucket):
    for name in "ab":
        bucket.put(name, framed(*PAYLOADS))
    tr.build_index(bucket.url, manifest=f"{bucket.url}/all", storage_options=bucket.options)
    bucket.put("b", framed(*PAYLOADS[:20], PAYLOADS[21], PAYLOADS[20], *PAYLOADS[22:]))
    dataset = tr.TFRecordDataset(f"{bucket.url}/all", storage_options=bucket.options)
    bucket.reset()
    assert dataset[20] == PAYLOADS[20]
    assert len(bucket.requests) == 1, bucket.requests
    with pytest.raises(tr.StaleIndexError, match=r"/b: .*manifest"):
        dataset[60]


def test_a_local_manifest_lists_remote_files(store, tmp_path):
    store.put("a", framed(*PAYLOADS))
    tr.build_index(f"{store.url}/a", manifest=tmp_path / "all", storage_options=store.options)
    assert (
        everything(tr.TFRecordDataset(tmp_path / "all", storage_options=store.options)) == PAYLOADS
    )


def test_the_cache_fills_through_a_manifest(store, manifest, tmp_path):
    store.put_folder(manifest.parent)
    options = {"cache_dir": tmp_path / "blocks", "cache_bytes": 10**6}
    for _ in range(2):
        store.reset()
        dataset = tr.TFRecordDataset(f"{store.url}/all", storage_options=store.options, **options)
        assert everything(dataset) == PAYLOADS
    assert not [request for request in store.requests if "GET" in request and "part-" in request]


CHANGES = {
    "missing": None,
    "other records": framed(*PAYLOADS[:10]),
    "grown": framed(*PAYLOADS[20:31]),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_missing_or_changed_shard_is_named_when_it_is_read(store, manifest, change):
    store.put_folder(manifest.parent)
    (manifest.parent / "part-2").unlink()
    store.remove("part-2")
    if CHANGES[change]:
        (manifest.parent / "part-2").write_bytes(CHANGES[change])
        store.put("part-2", CHANGES[change])
    for files in (manifest, f"{store.url}/all"):
        dataset = tr.TFRecordDataset(files, storage_options=store.options)
        assert dataset[0] == PAYLOADS[0]
        with pytest.raises(tr.StaleIndexError, match=r"part-2: .* since its manifest"):
            dataset[25]


def test_a_folder_can_be_moved(manifest, tmp_path):
    shutil.copytree(manifest.parent, tmp_path / "moved", copy_function=shutil.copy)
    shutil.rmtree(manifest.parent)
    assert everything(tr.TFRecordDataset(tmp_path / "moved" / "all")) == PAYLOADS


def test_a_manifest_is_neither_discovered_nor_read_as_data(manifest):
    write(manifest.parent / "part-4", [b"new"])
    with pytest.warns(UserWarning, match="all"):
        assert everything(tr.TFRecordDataset(manifest.parent)) == [*PAYLOADS, b"new"]
    with pytest.raises(ValueError, match="all is a manifest"):
        tr.FixedLengthRecordDataset([manifest, manifest.parent / "part-0"], 1)


def test_a_pickled_copy_notices_a_new_manifest(manifest):
    pickled = pickle.dumps(tr.TFRecordDataset(manifest))
    tr.build_index(manifest.parent / "part-[01]", manifest=manifest)
    with pytest.raises(tr.StaleIndexError, match="manifest was replaced"):
        pickle.loads(pickled)[0]


def test_commands_take_a_manifest(manifest, capsys):
    for command in ("info", "verify", "index"):
        assert main([command, str(manifest)]) == 0
        assert re.search("40 (sound )?records", capsys.readouterr().out)


@pytest.mark.slow
def test_under_torchrun_the_manifest_lists_every_file(tmp_path):
    write_shards(tmp_path)
    torchrun(2, "-m", "torchrecords", "index", tmp_path / "part-*", "--manifest", tmp_path / "all")
    assert everything(tr.TFRecordDataset(tmp_path / "all")) == PAYLOADS


@pytest.mark.slow
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_whichever_rank_is_first_the_manifest_lists_every_object(bucket, monkeypatch, order):
    for number, name in enumerate(NAMES):
        bucket.put(name, framed(*PAYLOADS[10 * number :][:10]))
    options = ["--manifest", f"{bucket.url}/all", "--storage-options", json.dumps(bucket.options)]
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in order:
        monkeypatch.setenv("RANK", str(rank))
        assert main(["index", f"{bucket.url}/part-*", *options]) == 0
    dataset = tr.TFRecordDataset(f"{bucket.url}/all", storage_options=bucket.options)
    assert everything(dataset) == PAYLOADS


def test_damage_that_was_left_out_is_reported_when_its_shard_is_read(tmp_path):
    write_shards(tmp_path)
    flip(tmp_path / "part-3", 100)
    with pytest.warns(UserWarning, match="part-3"):
        tr.build_index(tmp_path / "part-*", on_corrupt="skip", manifest=tmp_path / "all")
    with pytest.warns(UserWarning, match="part-3"):
        found = everything(tr.TFRecordDataset(tmp_path / "all", on_corrupt="skip"))
    assert found == PAYLOADS[:30] + PAYLOADS[31:]


@pytest.mark.parametrize(
    ("opening", "error"),
    [
        (lambda path: tr.TFRecordDataset(path, on_corrupt="skip"), 'on_corrupt="raise"'),
        (lambda path: tr.TFRecordDataset(path, compression_type="GZIP"), "part-0.*uncompressed"),
        (lambda path: tr.FixedLengthRecordDataset(path, 1), "lists TFRecord files"),
    ],
)
def test_options_that_it_was_not_written_for_are_refused(manifest, opening, error):
    with pytest.raises((ValueError, tr.CorruptRecordError), match=error):
        opening(manifest)


def test_a_codec_that_needs_a_copy_is_refused_before_training(tmp_path):
    (tmp_path / "part").write_bytes(bz2.compress(framed(b"a")))
    tr.build_index(tmp_path / "part", manifest=tmp_path / "all")
    with pytest.raises(ValueError, match="Pass cache_dir"):
        tr.TFRecordDataset(tmp_path / "all")


def test_a_data_file_is_never_overwritten(manifest):
    with pytest.raises(FileExistsError, match="part-3"):
        tr.build_index(manifest, manifest=manifest.parent / "part-3")


def test_credentials_are_never_written(http, manifest):
    with pytest.raises(ValueError, match="no credentials") as caught:
        tr.build_index(f"{http.url}/data/part-0?sig=SECRET", manifest=manifest)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("name", ["../../127.0.0.1:1/a", "http://127.0.0.1:1/a", "/a", "a::b"])
def test_a_remote_manifest_leads_to_no_other_host(http, manifest, name):
    data = manifest.read_bytes().replace(b"part-0", name.encode())
    (http.folder / "all").write_bytes(fuzz_target.with_checksum(data))
    with pytest.raises(tr.CorruptRecordError, match="outside its own bucket or host"):
        tr.TFRecordDataset(f"{http.url}/all")[0]


def test_any_damage_to_a_manifest_is_noticed(manifest):
    sound = manifest.read_bytes()
    for at in range(8, len(sound), 7):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            manifest.write_bytes(damaged)
            with pytest.raises(tr.CorruptRecordError, match="manifest"):
                tr.TFRecordDataset(manifest)
            fuzz_target.check(damaged)


def test_a_later_version_asks_for_an_upgrade(manifest):
    sound = manifest.read_bytes()
    manifest.write_bytes(sound[:8] + struct.pack("<I", 2) + sound[12:])
    with pytest.raises(tr.CorruptRecordError, match=r"version 2.*Upgrade"):
        tr.TFRecordDataset(manifest)


def test_version_1_opens():
    files = [GOLDEN / "v1" / name for name in ("records", "records.gz", "written.zz")]
    assert trace(tr.TFRecordDataset(GOLDEN / "v1-manifest" / "all")) == trace(
        tr.TFRecordDataset(files)
    )


@pytest.fixture
def many(tmp_path, monkeypatch):
    """300 shards of two records, where 20 count as many."""
    monkeypatch.setattr(extents, "_FEWEST_FILES", 20)
    monkeypatch.setattr(shards, "_MOST_OPEN", 20)
    with tr.TFRecordWriter(tmp_path / "part", records_per_shard=2) as writer:
        for number in range(600):
            writer.write(b"%d" % number)
    tr.build_index(tmp_path / "part-*", manifest=tmp_path / "all")
    return tmp_path


def open_shards():
    gc.collect()
    return sum(type(found) is shards.Shard for found in gc.get_objects())


@pytest.mark.parametrize("files", ["all", "part-*", "remote"])
@pytest.mark.slow
def test_a_bounded_number_of_shards_stay_open(many, http, files):
    before, order = open_shards(), np.random.default_rng(0).permutation(600).tolist()
    dataset = tr.TFRecordDataset(f"{http.url}/all" if files == "remote" else many / files)
    assert dataset.read_batch(order) == [b"%d" % number for number in order]
    assert open_shards() <= before + 20
    assert files == "part-*" or len(pickle.dumps(dataset)) < 2000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "error"),
    [
        (os.unlink, tr.StaleIndexError),
        (lambda path: write(path, [b"41", b"40"]) and os.utime(path, (9, 9)), tr.StaleIndexError),
        (lambda path: os.utime(path, (9, 9)), None),
    ],
    ids=["deleted", "rewritten", "touched"],
)
def test_a_shard_that_is_no_longer_open_is_still_watched(many, change, error):
    dataset = tr.TFRecordDataset(many / "all")
    assert dataset.read_batch([41, 0]) == [b"41", b"0"]
    change(many / "part-00020-of-00300")
    if error:
        with pytest.raises(error, match="part-00020"):
            dataset.read_batch([41, 0])
    else:
        assert dataset.read_batch([41, 0]) == [b"41", b"0"]
