"""No reply is trusted, and none is waited for without end."""

import errno
import gc
import gzip
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

import torchrecords as tr
from tests.stores import refusal, reply_head
from tests.support import everything, framed, noise

DATA = noise(400_000)
RECORDS = [DATA[at : at + 100] for at in range(0, len(DATA), 100)]
EDITED = DATA[:200_000] + bytes(100) + DATA[200_100:]  # It has the same fingerprint.

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def dataset(store):
    store.put("data", DATA)
    dataset = tr.FixedLengthRecordDataset(f"{store.url}/data", 100, storage_options=store.options)
    store.reset()
    return dataset


@pytest.fixture
def served(http):
    (http.folder / "data").write_bytes(DATA)
    return lambda **options: tr.FixedLengthRecordDataset(f"{http.url}/data", 100, **options)


def on_get(fault):
    return lambda method, number: fault if method == "GET" else None


def asked(request):
    first, last = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"]).groups()
    return int(first), int(last) + 1


def send_range(request, start, stop, body=None, **headers):
    headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(DATA)}", **headers}
    request.reply(206, DATA[start:stop] if body is None else body, headers)


def test_a_read_is_one_conditional_request(store, dataset):
    assert dataset[7] == RECORDS[7]
    [request] = store.requests
    assert request.startswith("GET") and "If-Match" in request


@pytest.mark.parametrize("copy", [lambda same: same, lambda one: pickle.loads(pickle.dumps(one))])
def test_an_object_replaced_under_a_new_etag_is_an_error(store, dataset, copy):
    store.put("data", EDITED)
    with pytest.raises(tr.StaleIndexError, match=r"/data: .*was replaced"):
        copy(dataset)[2000]


@pytest.mark.parametrize(
    "validators",
    [
        lambda status: {"ETag": f'"{status.st_mtime_ns}"'},
        lambda status: {"ETag": f'W/"{status.st_mtime_ns}"'},
        lambda status: {"Last-Modified": formatdate(status.st_mtime, usegmt=True)},
    ],
    ids=["etag", "weak etag", "date"],
)
def test_a_replacement_is_noticed_on_a_server_that_ignores_conditions(http, served, validators):
    http.validators, http.fault = validators, on_get("ignore conditions")
    dataset = served()
    assert dataset[2000] == RECORDS[2000]
    (http.folder / "data").write_bytes(EDITED)
    os.utime(http.folder / "data", (9, 9))
    with pytest.raises(tr.StaleIndexError):
        dataset[2000]


def test_a_replacement_is_noticed_when_only_head_gives_the_etag(http, served):
    dataset = served()
    (http.folder / "data").write_bytes(EDITED)
    os.utime(http.folder / "data", (9, 9))
    http.fault = on_get(lambda request: send_range(request, *asked(request), bytes(100)))
    with pytest.raises(tr.StaleIndexError):
        dataset[2000]


def test_a_new_size_is_noticed_with_no_etag_or_date(http, served):
    http.validators = lambda status: {}
    dataset = served()
    (http.folder / "data").write_bytes(b"x" + DATA)
    with pytest.raises(tr.StaleIndexError, match="now has 400,001"):
        dataset[5]


def unsized(request, start, stop, body):
    request.close_connection = True
    send_range(request, start, stop, body, **{"Content-Length": None})


WRONG_REPLIES = {
    "another range": lambda request: send_range(request, 0, 100),
    "a later start": lambda request: send_range(request, 1001, 1101),
    "too few bytes": lambda request: send_range(request, 1000, 1100, bytes(50)),
    "too many bytes": lambda request: send_range(request, 1000, 1100, bytes(150)),
    "too few, with no length": lambda request: unsized(request, 1000, 1100, bytes(50)),
    "too many, with no length": lambda request: unsized(request, 1000, 1100, bytes(150)),
    "a range that is none": lambda request: request.reply(206, bytes(100), {"Content-Range": "?"}),
}


@pytest.mark.parametrize("reply", WRONG_REPLIES)
def test_a_wrong_reply_is_asked_for_again(http, served, reply):
    dataset = served()
    http.reset()
    http.fault = lambda method, number: WRONG_REPLIES[reply] if number == 1 else None
    assert dataset[10] == RECORDS[10]
    http.fault = on_get(WRONG_REPLIES[reply])
    with pytest.raises(OSError, match=r"6 attempts failed.*Check the server"):
        dataset[10]


@pytest.mark.slow
@pytest.mark.parametrize(("start", "length"), [(0, 100), (1001, 100), (1000, 50), (1000, 150)])
def test_a_wrong_reply_from_any_store_gives_no_record(store, dataset, start, length):
    stated = f"Content-Range: bytes {start}-{start + 99}/{len(DATA)}"
    wrong = reply_head(206, length, stated) + bytes(length)
    store.answer = lambda request: wrong if len(store.requests) == 1 else None
    assert dataset[10] == RECORDS[10]
    assert sum(request.startswith("GET") for request in store.requests) == 2


def close_delimited(request, body):
    request.close_connection = True
    request.reply(200, body, {"Content-Length": None})


def chunked(request, body):
    headers = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    request.reply(200, b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body), headers)


@pytest.mark.parametrize("send", [close_delimited, chunked])
@pytest.mark.parametrize("wrong", [DATA[:1000], DATA + b"!"], ids=["short", "long"])
def test_a_whole_file_with_no_stated_length_is_held_to_its_size(http, served, send, wrong):
    bodies = iter([wrong, DATA])
    http.fault = on_get(lambda request: send(request, next(bodies, wrong)))
    assert tr.read_file(f"{http.url}/data") == DATA
    with pytest.raises(OSError, match="where 400,000 were due"):
        tr.read_file(f"{http.url}/data")


def test_a_whole_file_whose_end_nothing_marks_is_refused(http):
    http.fault = lambda method, number: lambda request: chunked(request, b"page")
    assert tr.read_file(f"{http.url}/data") == b"page"
    http.fault = lambda method, number: lambda request: close_delimited(request, b"page")
    with pytest.raises(OSError, match="cannot be checked"):
        tr.read_file(f"{http.url}/data")


def test_a_page_sent_in_place_of_a_range_is_an_error(http, served):
    dataset = served()
    http.fault = on_get(lambda request: request.reply(200, b"Log in".ljust(100)))
    with pytest.raises(tr.StaleIndexError, match="now has 100"):
        dataset[10]


RIGHT_REPLIES = {
    "more than was asked": lambda request: send_range(request, 0, 8192),
    "a part at a time": lambda request: send_range(
        request, asked(request)[0], asked(request)[0] + 9
    ),
    "no content range": "no content range",
}


@pytest.mark.parametrize("reply", RIGHT_REPLIES)
def test_an_unusual_reply_is_used(http, served, reply):
    dataset = served()
    http.fault = on_get(RIGHT_REPLIES[reply])
    assert dataset[10] == RECORDS[10]


def test_a_server_that_would_compress_is_asked_not_to(http, served):
    def compress_if_allowed(request):
        assert request.headers["Accept-Encoding"] == "identity"
        send_range(request, *asked(request))

    http.fault = on_get(compress_if_allowed)
    options = {"headers": {"accept-encoding": "gzip"}}
    assert everything(served(storage_options=options)) == RECORDS


def test_a_file_that_is_stored_with_an_encoding_is_read(http):
    (http.folder / "data").write_bytes(gzip.compress(framed(*RECORDS)))
    http.validators = lambda status: {"ETag": '"1"', "Content-Encoding": "gzip"}
    assert everything(tr.TFRecordDataset(f"{http.url}/data")) == RECORDS
    assert tr.read_file(f"{http.url}/data") == framed(*RECORDS)


def test_an_object_that_is_stored_with_an_encoding_is_read(bucket):
    bucket.put("data", gzip.compress(framed(*RECORDS)), ContentEncoding="gzip")
    assert everything(tr.TFRecordDataset(bucket.url, storage_options=bucket.options)) == RECORDS


@pytest.mark.slow
@pytest.mark.parametrize("whole", ["read_file", "cache_dir"])
def test_a_broken_download_goes_on_from_where_it_broke(store, tmp_path, whole):
    url, options, left = f"{store.url}/data", {"storage_options": store.options}, []

    def break_after_a_while(request):
        span = re.search(r"Range: bytes=(\d+)-(\d+)", request)
        start, stop = (int(span[1]), int(span[2]) + 1) if span else (0, len(DATA))
        if request.startswith("HEAD"):
            yield reply_head(200, len(DATA), 'ETag: "1"')
            return
        left.append(stop - start)
        stated = f"Content-Range: bytes {start}-{stop - 1}/{len(DATA)}"
        yield reply_head(206, stop - start, stated, 'ETag: "1"') + DATA[start:stop][:40_000]
        time.sleep(0.05)  # aiohttp drops what it has not handed over when the connection breaks.

    store.answer = break_after_a_while
    if whole == "read_file":
        assert tr.read_file(url, **options) == DATA
    else:
        dataset = tr.FixedLengthRecordDataset(url, 100, cache_dir=tmp_path, **options)
        assert everything(dataset) == RECORDS
    assert set(left) >= set(range(400_000, 0, -40_000))


@pytest.mark.slow
def test_a_slow_download_that_makes_progress_is_not_timed_out(store, dataset, monkeypatch):
    def trickle(request):
        yield reply_head(200, 8)
        for _ in range(8):
            time.sleep(0.2)
            yield b"x"

    monkeypatch.setenv("TORCHRECORDS_TIMEOUT", "1")
    store.answer = trickle
    assert tr.read_file(f"{store.url}/data", storage_options=store.options) == b"x" * 8
    assert len(store.requests) == 1


@pytest.mark.slow
def test_a_stalled_request_is_reported_and_times_out(store, dataset, monkeypatch):
    monkeypatch.setenv("TORCHRECORDS_TIMEOUT", "0.1")
    store.answer = lambda request: b""
    with (
        pytest.warns(UserWarning, match="/data: a request has been failing"),
        pytest.raises(OSError, match=r"/data: 6 attempts failed.*Timeout"),
    ):
        dataset[0]


@pytest.mark.slow
@pytest.mark.parametrize("text", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(store, dataset, text):
    times = []

    def refuse_once(request):
        times.append(time.monotonic())
        return refusal(503, f"Retry-After: {text()}") if len(times) == 1 else None

    store.answer = refuse_once
    assert dataset[3] == RECORDS[3]
    assert len(times) == 2 and times[1] - times[0] > 0.9


def test_a_pause_of_hours_is_not_sat_out(store, dataset):
    store.answer = lambda request: refusal(429, "Retry-After: 7200")
    with pytest.raises(OSError, match="try again in 7,200 s"):
        dataset[3]


@pytest.mark.parametrize(
    ("status", "error", "remedy"), [(403, PermissionError, "credentials"), (507, OSError, "room")]
)
def test_a_refusal_is_not_blamed_on_the_connection(store, dataset, status, error, remedy):
    store.answer = lambda request: refusal(status)
    with pytest.raises(error, match=remedy):
        dataset[3]
    assert len(store.requests) == 1


def test_a_full_disk_is_not_blamed_on_the_connection(store, dataset, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    options = {"cache_dir": tmp_path / "copies", "storage_options": store.options}
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            tr.FixedLengthRecordDataset(f"{store.url}/data", 100, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / "copies"))


def test_skip_instance_cache_leaks_no_connections(store):
    store.put("data", DATA)
    options = {**(store.options or {}), "skip_instance_cache": True}
    dataset = tr.FixedLengthRecordDataset(f"{store.url}/data", 100, storage_options=options)
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    assert [dataset[number] for number in range(40)] == RECORDS[:40]
    assert len(os.listdir("/dev/fd")) < before + 10


@pytest.mark.slow
def test_one_ctrl_c_ends_a_process_whose_server_has_stalled(store):
    stalled = threading.Event()

    def stall(request):
        if request.startswith("HEAD"):
            return None
        stalled.set()
        return b""

    for name in "abc":
        store.put(name, framed(*RECORDS))
    store.answer = stall
    program = """if True:
        import json, signal, sys, torchrecords as tr
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tr.build_index(sys.argv[2:], storage_options=json.loads(sys.argv[1]))
    """
    urls = [f"{store.url}/{name}" for name in "abc"]
    command = [sys.executable, "-c", program, json.dumps(store.options), *urls]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert stalled.wait(60)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=12)[1]
        finally:
            process.kill()
