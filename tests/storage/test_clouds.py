"""S3, Google Cloud Storage, Azure and the Hugging Face Hub, through their real clients."""

import os
import re
from dataclasses import replace

import pytest

import torchrecords as tr
from tests.storage.clouds import S3, Azure, Gcs, Hub, Reply
from tests.support import everything, framed, noise, require
from torchrecords._storage import Known, Location, open_file
from torchrecords._storage.remote import clients, store

DATA = noise(100_000)
RECORDS = [DATA[at : at + 100] for at in range(0, len(DATA), 100)]
EDITED = DATA[:50_000] + bytes(100) + DATA[50_100:]  # It has the same fingerprint.

pytestmark = pytest.mark.usefixtures("short_pauses")


def on(*kinds):
    return pytest.mark.parametrize("running", kinds, indirect=True, scope="module")


everywhere, writable = on(S3, Gcs, Azure, Hub), on(S3, Gcs, Azure)


@pytest.fixture(scope="module")
def running(request, tmp_path_factory):
    require(request.param.client)
    with request.param() as cloud, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield cloud


@pytest.fixture
def cloud(running):
    running.clear()
    running.put("set/data", DATA)
    return running


def rows(cloud, path="set/data", **options):
    url = f"{cloud.url}/{path}"
    return tr.FixedLengthRecordDataset(url, 100, storage_options=cloud.options, **options)


def write(cloud, payloads, **options):
    with tr.TFRecordWriter(f"{cloud.url}/new/part", storage_options=cloud.options, **options) as to:
        for payload in payloads:
            to.write(payload)


def written(cloud, path="new"):
    return everything(tr.TFRecordDataset(f"{cloud.url}/{path}", storage_options=cloud.options))


@pytest.mark.slow
@everywhere
@pytest.mark.parametrize("path", ["set", "set/", "set/*", "*/d*"])
def test_globs_and_folders_are_listed_anew_each_time(cloud, path):
    assert everything(rows(cloud, path)) == RECORDS
    cloud.put("set/data2", DATA[:300])
    assert len(rows(cloud, path)) == len(RECORDS) + 3


@everywhere
def test_a_glob_takes_two_requests_for_each_further_file(cloud):
    counts = []
    for more in (range(1), range(1, 6)):
        for number in more:
            cloud.put(f"set/data-{number}", DATA[: 20_000 + 100 * number])
        cloud.reset()
        rows(cloud, "set/data-*")
        counts.append(sum(not request.path.startswith("/cdn") for request in cloud.requests))
    assert counts[1] - counts[0] <= 2 * 5


@everywhere
def test_a_read_is_one_request_for_just_its_bytes(cloud):
    dataset = rows(cloud)
    cloud.reset()
    assert [dataset[number] for number in range(5)] == RECORDS[:5]
    assert (cloud.downloaded, len(cloud.requests)) == (500, 10 if isinstance(cloud, Hub) else 5)


@everywhere
@pytest.mark.parametrize("change", ["replaced", "shortened", "deleted"])
def test_a_changed_object_is_an_error(cloud, change):
    dataset = rows(cloud)
    cloud.put("set/data", EDITED if change == "replaced" else DATA[:100])
    if change == "deleted":
        del cloud.objects["set/data"]
    with pytest.raises(tr.StaleIndexError):
        dataset[500]


@everywhere
@pytest.mark.parametrize("bound", [None, 1 << 20])
def test_the_cache_serves_a_version_only_for_as_long_as_it_is_the_objects(cloud, tmp_path, bound):
    options = {"cache_dir": tmp_path, "cache_bytes": bound}
    assert rows(cloud, **options)[500] == RECORDS[500]
    cloud.reset()
    assert (rows(cloud, **options)[500], cloud.downloaded < 100) == (RECORDS[500], True)
    cloud.put("set/data", EDITED)
    assert rows(cloud, **options)[500] == bytes(100)


@on(Gcs)
def test_new_metadata_is_no_new_version_even_for_a_manifest_that_has_etags(cloud):
    dataset, place = rows(cloud), Location.of(f"{cloud.url}/set/data", cloud.options)
    known = Known(len(DATA), cloud.about("set/data")["etag"], open_file(place).fingerprint)
    cloud.metageneration += 1
    assert dataset[500] == RECORDS[500]
    assert (
        open_file(replace(place, listed_as=known.fingerprint), None, known).read(0, 9) == DATA[:9]
    )


SPOILT = {
    "short": lambda reply: reply._replace(body=reply.body[:-1]),
    "long": lambda reply: reply._replace(body=reply.body + b"!"),
    "another range": lambda reply: reply._replace(
        body=DATA[:100], headers={**reply.headers, "Content-Range": f"bytes 0-99/{len(DATA)}"}
    ),
    "busy": lambda reply: Reply(503),
}


@everywhere
@pytest.mark.parametrize("fault", SPOILT)
def test_a_wrong_reply_is_asked_for_again(cloud, fault):
    dataset, faults = rows(cloud), iter([SPOILT[fault]] * 2)
    cloud.spoil = lambda reply: next(faults, lambda same: same)(reply)
    assert (dataset[500], next(faults, None)) == (RECORDS[500], None)


@everywhere
@pytest.mark.parametrize("size", [0, 5, store.PIECE + 5])
def test_a_whole_object_of_any_size_is_read(cloud, size):
    cloud.put("whole", data := noise(size))
    assert tr.read_file(f"{cloud.url}/whole", storage_options=cloud.options) == data
    with pytest.raises(FileNotFoundError):
        tr.read_file(f"{cloud.url}/missing", storage_options=cloud.options)


@everywhere
def test_a_refusal_is_a_permission_error_at_once(cloud):
    dataset = rows(cloud)
    cloud.reset()
    cloud.intercept = lambda request: Reply(403)
    with pytest.raises(PermissionError, match="credentials") as caught:
        dataset[0]
    assert (len(cloud.requests), "dummy" in str(caught.value)) == (1, False)


@everywhere
def test_named_files_are_read_without_the_right_to_list(cloud):
    cloud.may_list = False
    for number in range(2):
        cloud.put(f"set/part-0000{number}-of-00002", framed(b"%d" % number))
    assert written(cloud, "set/part@2") == [b"0", b"1"]
    assert written(cloud, "set/part-{00000..00001}-of-00002") == [b"0", b"1"]


@writable
def test_shards_are_written_without_the_right_to_list(cloud):
    cloud.may_list = False
    write(cloud, [b"a", b"b"], records_per_shard=1)
    assert written(cloud, "new/part@2") == [b"a", b"b"]


@writable
def test_a_set_of_shards_replaces_the_earlier_one(cloud):
    write(cloud, [b"a", b"b", b"c"], records_per_shard=1)
    write(cloud, [b"d", b"e", b"f"], records_per_shard=2)
    assert (written(cloud), len(cloud.objects)) == ([b"d", b"e", b"f"], 1 + 4)


@pytest.mark.slow
@on(Azure)
def test_a_source_stays_until_its_copy_is_made(cloud):
    cloud.copy_polls = 2
    write(cloud, [b"a", b"b"], records_per_shard=1)
    assert (cloud.pending, written(cloud)) == ({}, [b"a", b"b"])


@writable
@pytest.mark.parametrize("name", [r"new/.*\.tmp", "new/part-00001-of-00002"])
def test_a_write_that_the_store_cuts_short_is_an_error_and_keeps_its_source(
    cloud, monkeypatch, tmp_path, name
):
    def cut_short(stored, data):
        type(cloud).put(cloud, stored, data[:-1] if re.fullmatch(name, stored) else data)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(cloud, "put", cut_short)
    with pytest.raises(OSError, match=r"has 16 bytes where 17 were written.*are kept"):
        write(cloud, [b"a", b"b"], records_per_shard=1)
    kept = [*cloud.objects.values(), *(path.read_bytes() for path in tmp_path.iterdir())]
    assert framed(b"a") in kept and (framed(b"b") in kept or "tmp" in name)


@pytest.mark.slow
@on(S3)
def test_a_throttled_part_is_sent_again_by_itself(cloud):
    refusals = iter([cloud.refusal(503, "SlowDown")] * 3)
    cloud.intercept = lambda r: next(refusals, None) if r.query.get("partNumber") == "2" else None
    write(cloud, payloads := [bytes([number]) * (6 << 20) for number in range(3)])
    parts = sorted(r.query["partNumber"] for r in cloud.requests if "partNumber" in r.query)
    assert (cloud.objects["new/part"] == framed(*payloads), "".join(parts)) == (True, "122223")


@on(S3)
@pytest.mark.slow
def test_a_slow_copy_is_no_stall(cloud, monkeypatch):
    monkeypatch.setenv("TORCHRECORDS_TIMEOUT", "0.5")
    cloud.copy_seconds = 1
    write(cloud, [b"a"], records_per_shard=1)
    assert sum("x-amz-copy-source" in request.headers for request in cloud.requests) == 1


@pytest.mark.slow
@everywhere
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_has_one_client_and_a_fork_makes_its_own(cloud, monkeypatch):
    for number in range(16):
        cloud.put(f"many/{number:02d}", RECORDS[number])
    made, make = [], clients._new_client
    monkeypatch.setattr(clients, "_clients", {})
    monkeypatch.setattr(clients, "_new_client", lambda at: made.append(make(at)) or made[-1])
    dataset = rows(cloud, "many/{00..15}")
    assert len(made) == (2 if isinstance(cloud, Hub) else 1)  # The Hub's downloads take another.
    assert not any("Extended" in kind.__name__ for kind in type(made[0]).__mro__)  # It uses gRPC.
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 4), num_workers=1, timeout=60)
    assert [record for batch in loader for record in batch] == everything(dataset) == RECORDS[:16]
