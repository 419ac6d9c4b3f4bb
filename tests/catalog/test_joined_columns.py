"""The one column that a manifest has for all of its files."""

import json
import os
import pickle

import pytest

import torchrecords as tr
from tests.catalog.test_columns import BOTH, FEATURES, LABELS, LENGTHS, columns, index, shard
from tests.support import framed, write


def swapped(values):
    return [*values[:14], values[15], values[14], *values[16:]]


def for_shards(store):
    return [request for request in store.requests if "part-" in request.splitlines()[0]]


@pytest.fixture
def manifest(tmp_path):
    folder = tmp_path / "data"
    for number in range(3):
        write(folder / f"part-{number}", shard(number))
    for column in (BOTH[:2], BOTH[2:]):  # The second must not outdate the first.
        assert index(folder / "part-*", *column, "--manifest", folder / "all") == 0
    return folder / "all"


def test_no_file_has_to_have_its_own(manifest, cache):
    for path in manifest.parent.glob(".torchrecords/part-*.column"):
        path.unlink()
    assert columns(manifest) == (LABELS, LENGTHS)
    assert list(cache.glob("*.column")) == []


def test_in_a_bucket_each_takes_one_request(bucket, monkeypatch, tmp_path):
    for number in range(3):
        bucket.put(f"part-{number}", framed(*shard(number)))
    options = "--storage-options", json.dumps(bucket.options)
    assert index(bucket.url, *BOTH, "--manifest", f"{bucket.url}/all", *options) == 0
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(tmp_path / "another machine"))
    dataset = tr.TFRecordDataset(f"{bucket.url}/all", FEATURES, storage_options=bucket.options)
    bucket.reset()
    for _ in range(2):
        assert dataset.column("label").tolist() == LABELS
        assert dataset.column("tokens", lengths=True).tolist() == LENGTHS
    assert (len(bucket.requests), for_shards(bucket)) == (2, [])


def test_a_copy_measures_its_own_lengths(store, manifest):
    store.put_folder(manifest.parent)
    store.put("part-1", framed(*shard(1, LABELS, swapped(LENGTHS))))
    dataset = tr.TFRecordDataset(f"{store.url}/all", FEATURES, storage_options=store.options)
    assert dataset.column("tokens", lengths=True).tolist() == swapped(LENGTHS)
    packs = pickle.loads(pickle.dumps(dataset.pack("tokens", 300)))
    assert packs.read_batch(range(len(packs)))["tokens"].sum() == sum(LENGTHS)


@pytest.mark.slow
def test_a_label_that_was_changed_in_mid_file_is_noticed(store, manifest):
    store.put_folder(manifest.parent)
    places = manifest, f"{store.url}/all"
    assert [columns(at, storage_options=store.options)[0] for at in places] == [LABELS] * 2
    os.utime(write(manifest.parent / "part-1", shard(1, swapped(LABELS))), (9, 9))
    store.put("part-1", framed(*shard(1, swapped(LABELS))))
    assert [columns(at, storage_options=store.options)[0] for at in places] == [swapped(LABELS)] * 2


def test_lengths_that_turn_out_wrong_are_mended(manifest):
    before = os.stat(path := manifest.parent / "part-1")
    write(path, shard(1, LABELS, swapped(LENGTHS)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # So that only a read can tell.
    with pytest.raises(tr.StaleIndexError, match="make the dataset again"):
        tr.TFRecordDataset(manifest, FEATURES).pack("tokens", 300).read_batch(range(11))
    assert columns(manifest)[1] == swapped(LENGTHS)


def test_one_that_is_cut_short_while_in_use_gives_way(manifest):
    packed = tr.TFRecordDataset(manifest, FEATURES).pack("tokens", 300)
    for path in manifest.parent.glob(".torchrecords/all.*.column"):
        os.truncate(path, 100)
    assert packed.read_batch(range(len(packed)))["tokens"].sum() == sum(LENGTHS)
    assert columns(manifest) == (LABELS, LENGTHS)
