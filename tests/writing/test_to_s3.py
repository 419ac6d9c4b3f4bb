"""TFRecordWriter to an object store."""

import re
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


@pytest.mark.slow
def test_a_large_file_arrives_as_it_was_written(bucket):
    payloads = [noise(6 << 20, seed) for seed in range(3)]
    write(bucket, payloads)
    assert bucket.get("part") == framed(*payloads)
    assert everything(tr.TFRecordDataset(bucket.url, storage_options=bucket.options)) == payloads


@pytest.mark.slow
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


def start(bucket, payloads, **options):
    writer = tr.TFRecordWriter(f"{bucket.url}/part", storage_options=bucket.options, **options)
    with pytest.raises(OSError, match=r"are kept, as \.torchrecords-\w+-NNNNN"), writer:
        for payload in payloads:
            writer.write(payload)
    return writer


def read(bucket):
    return everything(tr.TFRecordDataset(bucket.url, storage_options=bucket.options))


def refusing(ending, status=403):
    return lambda request: refusal(status) if re.match(f"PUT \\S*{ending} ", request) else None


@pytest.mark.slow
@pytest.mark.parametrize("refused", ["00002.tmp", ".index"])
def test_an_earlier_set_outlives_a_failed_upload_which_can_be_repeated(bucket, refused):
    write(bucket, records_per_shard=10)
    bucket.answer = refusing(refused, 500)
    writer = start(bucket, PAYLOADS[::-1], records_per_shard=10)
    bucket.answer = lambda request: None
    assert read(bucket) == PAYLOADS
    writer.close()
    assert (read(bucket), len(bucket.names())) == (PAYLOADS[::-1], 6)


@pytest.mark.slow
@pytest.mark.parametrize("refused", SHARDS[::2])
def test_old_and_new_shards_never_make_a_whole_set_and_no_record_is_lost(bucket, refused):
    write(bucket, records_per_shard=10)
    bucket.answer = refusing(refused)
    writer = start(bucket, PAYLOADS[::-1], records_per_shard=10)
    kept = [bucket.get(name) for name in bucket.names() if name.endswith(".tmp")]
    assert (visible(bucket), b"".join(kept)) == (SHARDS[1:], framed(*PAYLOADS[::-1]))
    bucket.answer = lambda request: None
    writer.close()
    assert read(bucket) == PAYLOADS[::-1]


def test_a_single_file_stays_on_the_disk_if_the_store_refuses_it(bucket, drafts):
    bucket.answer = refusing("/part")
    writer = start(bucket, PAYLOADS)
    assert [path.read_bytes() for path in drafts.glob("*0.tmp")] == [framed(*PAYLOADS)]
    bucket.answer = lambda request: None
    writer.close()
    assert read(bucket) == PAYLOADS


def test_a_set_replaces_the_earlier_one(bucket):
    write(bucket, records_per_shard=10)
    write(bucket, records_per_shard=15)
    assert (read(bucket), len(bucket.names())) == (PAYLOADS, 4)


def test_a_web_server_is_refused(http):
    with pytest.raises(ValueError, match="cannot be written to"):
        tr.TFRecordWriter(f"{http.url}/part")
