import gzip
import json
import pickle
import random
import traceback

import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import everything, framed, ids, noise, numbered, open_numbered

DATA = noise(400_000)
RECORDS = [DATA[at : at + 100] for at in range(0, len(DATA), 100)]

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def url(http):
    (http.folder / "data").write_bytes(DATA)
    return f"{http.url}/data"


def test_everything_takes_urls(http, url):
    numbered(http.folder / "records", 50, compression="GZIP")
    assert ids(DataLoader(open_numbered(f"{http.url}/records"), 8, num_workers=2)) == list(
        range(50)
    )
    assert list(tr.infer_features(f"{http.url}/records")) == ["filler", "id"]
    assert tr.TFRecordReader(f"{http.url}/records").read()[0] == f"{http.url}/records:0"
    assert tr.FixedLengthRecordReader(url, 100).read() == (f"{url}:0", RECORDS[0])
    assert tr.read_file(url) == tr.WholeFileDataset([url, url]).read_batch([0, 1])[1] == DATA


def test_a_named_file_is_described_once(http, url):
    tr.FixedLengthRecordDataset(url, 100)
    assert [method for method, _ in http.requests].count("HEAD") == 1


def test_a_reader_opens_a_file_as_it_is_when_it_gets_there(http, url):
    reader = tr.FixedLengthRecordReader(url, 100)
    (http.folder / url.rpartition("/")[2]).write_bytes(RECORDS[7])
    assert [value for _, value in reader] == [RECORDS[7]]


def test_neighbours_are_merged_and_the_rest_fetched_side_by_side(http, url):
    dataset, wanted = tr.FixedLengthRecordDataset(url, 100), [*range(200), 1000, 2000, 3000, 3002]
    http.reset()
    http.delay = 0.3
    assert dataset.read_batch(wanted) == [RECORDS[number] for number in wanted]
    assert [method for method, _ in http.requests].count("GET") == 4
    assert http.most_active > 1


@pytest.mark.parametrize(("mebibytes", "requests"), [(5, 1), (13, 3)])
def test_a_long_run_is_shared_among_requests(http, mebibytes, requests):
    data = random.Random(0).randbytes(mebibytes << 20)
    (http.folder / "long").write_bytes(data)
    dataset = tr.FixedLengthRecordDataset(f"{http.url}/long", 4096)
    http.reset()
    assert b"".join(dataset.read_batch(range(len(dataset)))) == data
    assert len(http.requests) == requests


@pytest.mark.parametrize("fault", [500, 503, 429, "hang up", "cut", "short"])
def test_passing_faults_are_retried(http, url, fault):
    http.fault = lambda method, number: (
        fault if number % 3 and (method == "GET" or fault not in ("cut", "short")) else None
    )
    assert everything(tr.FixedLengthRecordDataset(url, 100)) == RECORDS


@pytest.mark.parametrize(
    ("fault", "error", "attempts"),
    [(503, OSError, 6), ("short", OSError, 6), (403, PermissionError, 1)],
)
def test_lasting_faults_end_in_an_error(http, url, fault, error, attempts):
    dataset = tr.FixedLengthRecordDataset(url, 100)
    http.reset()
    http.fault = lambda method, number: fault if method == "GET" else None
    with pytest.raises(error, match=url):
        dataset[0]
    assert [method for method, _ in http.requests].count("GET") == attempts


def test_a_server_that_ignores_range_gives_right_data_and_a_warning(http, url):
    http.fault = lambda method, number: "ignore range"
    with pytest.warns(UserWarning, match="ignores Range"):
        assert tr.FixedLengthRecordDataset(url, 100).read_batch([3999, 7]) == [
            RECORDS[3999],
            RECORDS[7],
        ]


@pytest.mark.parametrize("replacement", [noise(400_000, 1), DATA[:50], None])
def test_an_object_that_changes_is_noticed(http, url, replacement):
    dataset = tr.FixedLengthRecordDataset(url, 100)
    (http.folder / "data").unlink()
    if replacement:
        (http.folder / "data").write_bytes(replacement)
    with pytest.raises(tr.StaleIndexError, match="record 9 at byte 900"):
        dataset[9]


def test_an_index_beside_the_data_saves_the_scan(http, scans):
    numbered(http.folder / "records", 300, filler=3000)
    tr.build_index(http.folder / "records")
    scans.clear()
    assert len(tr.TFRecordDataset(f"{http.url}/records")) == 300
    assert (scans, http.bytes_sent < 30_000) == ([], True)


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("damage", [range(5000, 5300), range(1150, 2_000_000, 40_000)])
def test_skipping_damage_downloads_a_file_about_once(http, damage):
    data = bytearray(framed(*(b"%0200d" % number for number in range(10_000))))
    for position in damage:
        data[position] ^= 0xFF
    (http.folder / "data").write_bytes(data)
    dataset = tr.TFRecordDataset(f"{http.url}/data", on_corrupt="skip")
    assert len(dataset) == 10_000 - len({position // 216 for position in damage})
    assert (len(http.requests) < 20, http.bytes_sent < 1.1 * len(data)) == (True, True)


def test_building_an_index_for_a_web_server_uses_the_cache(http, scans, cache):
    numbered(http.folder / "records", 3)
    scans.clear()
    built = [tr.build_index(f"{http.url}/records")[0] for _ in range(2)]
    assert (scans, built[0] == built[1], built[0].startswith(str(cache))) == (
        ["records"],
        True,
        True,
    )


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_cache_dir_downloads_once(http, compression):
    numbered(http.folder / "records", 300, filler=3000, compression=compression)
    for _ in range(2):
        dataset = open_numbered(f"{http.url}/records", cache_dir=http.folder / "copies")
    assert http.bytes_sent < 1.1 * (http.folder / "records").stat().st_size
    assert len(list((http.folder / "copies").iterdir())) == 1
    http.reset()
    assert ids(DataLoader(dataset, 50)) == list(range(300))
    assert http.requests == []


@pytest.mark.slow
@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 1)])
def test_a_shuffled_epoch_transfers_little_more_than_the_data(http, compress):
    (path := http.folder / "large").write_bytes(compress(noise(24 << 20)))
    dataset = tr.FixedLengthRecordDataset(f"{http.url}/large", 1024)
    http.reset()
    streams = [
        tr.IterableRecordDataset(dataset, 256, shuffle=True, rank=r, world_size=2) for r in (0, 1)
    ]
    assert len({record for stream in streams for batch in stream for record in batch}) == 24 << 10
    assert http.bytes_sent < 1.2 * path.stat().st_size


def test_credentials_reach_no_index_state_repr_or_error(http, cache):
    numbered(http.folder / "records", 5)
    url = http.url.replace("//", "//user:SECRET1@") + "/records?signature=SECRET2"
    dataset = open_numbered(url, storage_options={"headers": {"X-Key": "SECRET3"}})
    stream = tr.IterableRecordDataset(dataset, 2)
    shown = [
        repr(stream),
        json.dumps(tr.RecordLoader(stream).state_dict()),
        repr(dataset.locate(0)),
    ]
    shown += [f"{file} {file.read_bytes()}" for file in cache.iterdir()]
    assert ids([pickle.loads(pickle.dumps(dataset))[4]]) == [4]
    for status in (403, 404, 500):
        http.fault = lambda method, number, status=status: status
        with pytest.raises((OSError, tr.StaleIndexError)) as caught:
            dataset[0]
        shown += traceback.format_exception(caught.value)
    assert "SECRET" not in " ".join(shown)
