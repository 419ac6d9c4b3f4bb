"""TFRecordWriter to an object store."""

import tempfile

import pytest

import torchrecords as tr
from tests.stores import refusal
from tests.support import everything, framed, noise

PAYLOADS = [b"%03d" % number for number in range(30)]
SHARDS = [f"part-0000{number}-of-00003" for number in range(3)]

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture(autouse=True)
def drafts(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield tmp_path
    assert list(tmp_path.iterdir()) == []


def write(bucket, payloads=PAYLOADS, **options):
    with tr.TFRecordWriter(f"{bucket.url}/part", storage_options=bucket.options, **options) as out:
        for payload in payloads:
            out.write(payload)


def visible(bucket):
    return [name for name in bucket.names() if not name.startswith(".")]


def test_a_large_file_arrives_as_it_was_written(bucket):
    payloads = [noise(6 << 20, seed) for seed in range(3)]
    write(bucket, payloads)
    assert bucket.get("part") == framed(*payloads)
    assert everything(tr.TFRecordDataset(bucket.url, storage_options=bucket.options)) == payloads


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_shards_arrive_with_their_indexes(bucket, scans, compression):
    write(bucket, records_per_shard=10, compression_type=compression)
    assert bucket.names() == [*(f".torchrecords/{name}.index" for name in SHARDS), *SHARDS]
    assert everything(tr.TFRecordDataset(bucket.url, storage_options=bucket.options)) == PAYLOADS
    assert scans == []


def test_full_shards_leave_the_local_disk_but_stay_hidden(bucket, drafts):
    def payloads():
        yield from [bytes(10_000)] * 25
        assert sum(path.stat().st_size for path in drafts.iterdir()) < 60_000
        assert (len(bucket.names()), visible(bucket)) == (2, [])
        raise KeyError

    with pytest.raises(KeyError):
        write(bucket, payloads(), records_per_shard=10)
    assert bucket.names() == []


@pytest.mark.parametrize("refused", [".tmp ", ".index ", *(f"/{name} " for name in SHARDS)])
def test_a_failed_write_leaves_no_shard(bucket, refused):
    bucket.answer = lambda request: (
        refusal(403) if request.startswith("PUT") and refused in request.splitlines()[0] else None
    )
    with pytest.raises(PermissionError):
        write(bucket, records_per_shard=10)
    assert [name for name in bucket.names() if not name.endswith(".index")] == []


def test_an_earlier_set_outlives_a_failed_upload(bucket):
    write(bucket, records_per_shard=10)
    bucket.answer = lambda request: refusal(500) if request.startswith("PUT") else None
    with pytest.raises(OSError, match="attempts failed"):
        write(bucket, PAYLOADS[::-1], records_per_shard=10)
    assert everything(tr.TFRecordDataset(bucket.url, storage_options=bucket.options)) == PAYLOADS


def test_old_and_new_shards_never_make_a_whole_set(bucket):
    write(bucket, records_per_shard=10)
    broken = []

    def fail_for_good_at_the_last_shard(request):
        if request.startswith("PUT") and f"/{SHARDS[2]} " in request:
            broken.append(True)
        return refusal(403) if broken else None

    bucket.answer = fail_for_good_at_the_last_shard
    with pytest.raises(PermissionError):
        write(bucket, PAYLOADS[::-1], records_per_shard=10)
    assert visible(bucket) == SHARDS[1:]


def test_shards_left_from_an_earlier_write_are_pointed_out(bucket):
    write(bucket, records_per_shard=10)
    with pytest.warns(UserWarning, match=f"{SHARDS[0]} and any like it"):
        write(bucket, records_per_shard=15)


def test_a_web_server_is_refused(http):
    with pytest.raises(ValueError, match="cannot be written to"):
        tr.TFRecordWriter(f"{http.url}/part")
