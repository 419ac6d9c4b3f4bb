"""What is fetched, decoded and held to give some rows, and the views over them."""

import json

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.parquet.files import pa, pq, write
from tests.support import ids, noise, plain
from torchrecords._cli import main
from torchrecords._containers import decoded
from torchrecords._containers.parquet import groups, reading
from torchrecords._containers.parquet.tables import Pool

ROWS = 600


def tokens_of(row):
    return [row] * (row % 7)


def columns_of(rows):
    return {
        "id": rows,
        "tokens": pa.array(map(tokens_of, rows), pa.list_(pa.int32())),
        "meta": [{"site": f"site {row % 10}", "blob": noise(2000, row)} for row in rows],
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    write(folder / "0.parquet", columns_of(range(250)), group=50)
    write(folder / "1.parquet", columns_of(range(250, ROWS)), group=120)
    return folder


@pytest.fixture
def urls(folder, http):
    for path in folder.glob("*.parquet"):
        (http.folder / path.name).write_bytes(path.read_bytes())
    return [f"{http.url}/{number}.parquet" for number in range(2)]


@pytest.fixture
def decoded_rows(monkeypatch):
    """The length of each table that pyarrow decodes."""
    lengths, plain_table = [], groups.plain_table
    monkeypatch.setattr(groups, "plain_table", lambda t: lengths.append(len(t)) or plain_table(t))
    return lengths


@pytest.fixture
def huge(tmp_path, monkeypatch):
    """One row group of 2 MB, which the limits make a huge one of 32 pieces."""
    for module in (groups, reading):
        monkeypatch.setattr(module, "PIECE_BYTES", 64 << 10)
        monkeypatch.setattr(module, "RUN_BYTES", 64 << 10)
    monkeypatch.setattr(groups, "_BUFFER_BYTES", 64 << 10)
    monkeypatch.setattr(decoded, "_MOST_BYTES", 256 << 10)
    columns = {"id": range(4000), "blob": [noise(500, row) for row in range(4000)]}
    options = {"data_page_size": 30_000, "write_batch_size": 16, "use_dictionary": False}
    return write(tmp_path / "huge.parquet", columns, **options)


def epoch(dataset, batch_size=32, **options):
    return tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size, **options))


@pytest.mark.parametrize(
    "use",
    [
        lambda urls: list(epoch(tr.ParquetDataset(urls, ["id", "meta/site"]), shuffle=True)),
        lambda urls: tr.ParquetDataset(urls, {"id": tr.Feature(torch.int32)}).read_batch([5, 599]),
        lambda urls: tr.ParquetDataset(urls).column("meta/site"),
        lambda urls: list(epoch(tr.ParquetDataset(urls).select(range(500)).pack("tokens", 8))),
    ],
)
def test_only_the_columns_that_are_needed_are_fetched(urls, http, use):
    use(urls)
    assert http.bytes_sent < ROWS * 2000 / 5


def test_an_epoch_downloads_a_file_once_in_few_requests(urls, http):
    dataset = tr.ParquetDataset(urls)
    http.reset()
    assert sorted(ids(epoch(dataset, shuffle=True))) == list(range(ROWS))
    assert http.bytes_sent < 1.1 * ROWS * 2000
    assert len(http.requests) <= 4


def test_random_reads_decode_a_row_group_once_while_it_is_kept(folder, decoded_rows):
    dataset = tr.ParquetDataset(folder, ["id", "meta"])
    assert [int(dataset[row]["id"]) for row in (7, 599, 8, 598, 7)] == [7, 599, 8, 598, 7]
    assert decoded_rows == [50, 110]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_stream_of_many_windows_decodes_each_row_about_once(folder, decoded_rows, shuffle):
    dataset = tr.ParquetDataset(folder / "0.parquet", ["id", "meta"])
    found = ids(epoch(dataset, 8, shuffle=shuffle, window_bytes=420_000))
    assert sorted(found) == list(range(250))
    assert 250 <= sum(decoded_rows) <= 300


def test_a_huge_group_is_read_at_random_and_in_order(huge, decoded_rows):
    dataset = tr.ParquetDataset(huge)
    for rows in ([3999], [0, 2000, 2000, 1], range(100, 3000, 3), [3998, 5]):
        assert dataset.read_batch(rows)["blob"] == [noise(500, row) for row in rows]
    assert max(decoded_rows) < 200
    decoded.decoded_chunks.clear()
    decoded_rows.clear()
    assert ids(epoch(dataset, shuffle=False, window_bytes=300_000)) == list(range(4000))
    assert sum(decoded_rows) == 4000


def test_a_huge_group_is_shuffled_throughout_in_little_memory(huge):
    dataset, found, most = tr.ParquetDataset(huge), [], 0
    decoded.decoded_chunks.clear()
    before = pa.total_allocated_bytes()
    for batch in epoch(dataset, shuffle=True, window_bytes=200_000, num_threads=0):
        found += batch["id"].tolist()
        most = max(most, pa.total_allocated_bytes() - before)
    assert sorted(found) == list(range(4000))
    assert abs(np.corrcoef(found, range(4000))[0, 1]) < 0.5
    assert 100_000 < most < 1_200_000


def test_a_store_that_fails_in_a_huge_group_is_not_taken_for_damage(huge, http):
    dataset = tr.ParquetDataset(f"{http.url}/huge.parquet")
    http.fault = lambda method, number: 403
    with pytest.raises(PermissionError):
        dataset[3999]
    http.fault = lambda method, number: None
    assert dataset[3999]["id"] == 3999


@pytest.mark.parametrize("length", [1000, 5000])
def test_windows_are_sized_by_what_a_dictionary_stands_for(tmp_path, length):
    path = write(tmp_path / "a.parquet", {"prompt": ["a" * length, "b" * length] * 500})
    size = tr.ParquetDataset(path)._as_view().cost().sample_bytes
    assert 0.8 * length < size < 1.2 * length


def test_a_pool_gives_copies_of_any_rows():
    table = pa.table(columns_of(range(40)))
    table = groups.plain_table(table.append_column("odd", pa.array([None, 1.5] * 20)))
    order = np.random.default_rng(0).permutation(40)
    pool = Pool([table[:3], table[3:30], table[30:]])
    for rows in (order[5:25], order[::-1], np.array([4, 4]), order[:1], order[5:25]):
        taken = pool.take(rows)
        assert taken.equals(table.take(rows))
        np.frombuffer(taken["id"].chunk(0).buffers()[1], np.uint8)[:] = 0


def test_views_give_what_they_give_over_tfrecords(folder, tmp_path):
    with tr.TFRecordWriter(tmp_path / "same.tfrecord") as writer:
        for row in range(ROWS):
            writer.write({"id": row, "tokens": np.array(tokens_of(row), np.int64)})
    features = {"id": tr.Feature(torch.int64), "tokens": tr.Feature(torch.int32, (None,))}
    expected = tr.TFRecordDataset(tmp_path / "same.tfrecord", features)
    views = [
        lambda d: d.select(d.column("id") % 3 == 1),
        lambda d: d.split(0.5, 0.5, by="id")[1],
        lambda d: d.select(range(599, 0, -9)).map(lambda sample: {"next": sample["id"] + 1}),
        lambda d: tr.concat([d, expected]),
        lambda d: d.pack("tokens", 16, split=True),
        lambda d: d.spans("tokens", [0, 1]),
    ]
    for view in views:
        for dataset in (
            tr.ParquetDataset(folder, features),
            tr.ParquetDataset(folder, [*features]),
        ):
            ours, theirs = view(dataset), view(expected)
            assert plain(list(epoch(ours, 50, shuffle=False))) == plain(
                list(epoch(theirs, 50, shuffle=False))
            )


def test_buckets_and_mixtures_give_whole_rows(folder):
    dataset = tr.ParquetDataset(folder, ["id", "tokens"])
    buckets = list(epoch(dataset.bucket("tokens", 60), None, shuffle=True))
    assert sorted(ids(buckets)) == list(range(ROWS))
    mixture = tr.MixedDataset([dataset.select(range(20)), dataset], [1, 1])
    for batch in epoch(mixture, shuffle=True):
        assert plain(batch["tokens"]) == list(map(tokens_of, batch["id"].tolist()))


@pytest.mark.slow
def test_every_step_has_the_same_rows_on_any_ranks_and_workers(folder):
    dataset = tr.ParquetDataset(folder, ["id", "meta"])
    dataset[0]  # So that forked workers inherit a reader that has been used.

    def steps(ranks, workers):
        options = {"shuffle": True, "lanes": 4, "window_bytes": 500_000, "world_size": ranks}
        streams = [
            tr.IterableRecordDataset(dataset, 24 // ranks, rank=r, **options) for r in range(ranks)
        ]
        loaders = [list(tr.RecordLoader(stream, num_workers=workers)) for stream in streams]
        return [sorted(ids(step)) for step in zip(*loaders, strict=True)]

    expected = steps(1, 0)
    assert sorted(row for step in expected for row in step) == list(range(ROWS))
    assert steps(3, 0) == steps(1, 2) == expected


def test_lengths_from_the_command_line_serve_every_feature(tmp_path, decoded_rows):
    path = write(tmp_path / "a.parquet", columns_of(range(20)))
    assert main(["index", str(path), "--lengths", "tokens", "--column", "id"]) == 0
    decoded_rows.clear()
    features = {"t": tr.Feature(torch.int64, (None,), key="tokens"), "id": tr.Feature(torch.int64)}
    dataset = tr.ParquetDataset(path, features)
    assert dataset.column("t", lengths=True).tolist() == [row % 7 for row in range(20)]
    assert dataset.column("id").tolist() == list(range(20))
    assert decoded_rows == []


def test_info_prints_features_that_read_the_files_and_head_prints_rows(folder, capsys):
    assert main(["info", str(folder)]) == 0
    code = capsys.readouterr().out
    code = code[code.index("features={") : code.rindex("}") + 1]
    features = eval(f"dict({code})", {"tr": tr, "torch": torch})["features"]
    expected = {"id": 3, "tokens": [3] * 3, "meta/site": "site 3", "meta/blob": noise(2000, 3)}
    assert plain(tr.ParquetDataset(folder, features)[3]) == expected
    assert main(["head", str(folder), "--records", "3", "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)["records"][0]["fields"]
    assert shown["tokens"] == pq.read_table(folder / "0.parquet")["tokens"][3].as_py()
