"""Columns that `torchrecords index` builds ahead of time, for each file and for a manifest."""

import pytest

import torchrecords as tr
from tests.riegeli import write_array_record
from tests.support import example, noise, write
from torchrecords._catalog.table import RecordTable
from torchrecords._cli import main

FEATURES = {"label": tr.Feature("int64"), "tokens": tr.Feature("int64", (None,))}
LABELS = [number % 7 for number in range(30)]
LENGTHS = [0] * 10 + [1 + number for number in range(10)] + [300] * 10
WITHOUT_TOKENS = list(range(10))  # A file that lacks a key is read, for its default.
BOTH = "--column", "label", "--lengths", "tokens"


def shard(number, labels=LABELS, lengths=LENGTHS):
    """The filler keeps the middle of a file out of its fingerprint, and its records in place."""
    return [
        example(label=labels[n], tokens=[1] * lengths[n], filler=noise(3000 - lengths[n], n))
        for n in range(10 * number, 10 * number + 10)
    ]


def index(*arguments):
    return main(["index", *map(str, arguments)])


def columns(files, opening=tr.TFRecordDataset, **options):
    dataset = opening(files, FEATURES, **options)
    return dataset.column("label").tolist(), dataset.column("tokens", lengths=True).tolist()


@pytest.fixture
def data(tmp_path):
    for number in range(3):
        write(tmp_path / "data" / f"part-{number}", shard(number))
    write(tmp_path / "data" / "part-3", [])
    return tmp_path / "data"


@pytest.fixture
def reads(monkeypatch):
    """The numbers of the records that are read."""
    numbers, read = [], RecordTable.read

    def counting(table, asked, *rest):
        numbers.extend(asked.tolist())
        return read(table, asked, *rest)

    monkeypatch.setattr(RecordTable, "read", counting)
    return numbers


@pytest.mark.parametrize("index_dir", [None, "indexes"])
def test_columns_that_were_built_take_no_read(data, reads, index_dir):
    options = {"index_dir": data.parent / index_dir} if index_dir else {}
    where = ["--index-dir", *options.values()] if options else []
    for _ in range(2):
        reads.clear()
        assert index(data, *BOTH, "--lengths", "filler", *where) == 0
    assert columns(data, **options) == (LABELS, LENGTHS)
    dataset = tr.TFRecordDataset(data, {"filler": tr.Feature(bytes)}, **options)
    assert dataset.column("filler", lengths=True).tolist() == [3000 - n for n in LENGTHS]
    assert reads == WITHOUT_TOKENS


def test_columns_of_array_record_files(tmp_path, reads):
    for number in range(3):
        write_array_record(tmp_path / f"part-{number}", shard(number))
    assert index(tmp_path / "part-*", *BOTH, "--manifest", tmp_path / "all") == 0
    reads.clear()
    for files in ("part-*", "all"):
        assert columns(tmp_path / files, tr.ArrayRecordDataset) == (LABELS, LENGTHS)
    assert reads == WITHOUT_TOKENS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--lengths", "token"], "No record has a value for 'token'"),
        (["--column", "lable"], "'lable'"),
        (["--column", "tokens"], "use --lengths"),
    ],
)
def test_a_key_that_makes_no_column_is_an_error(data, capsys, arguments, message):
    assert index(data, *arguments) == 2
    assert message in capsys.readouterr().err


def test_values_of_another_width_in_one_file_are_an_error(data, capsys):
    write(data / "part-3", [example(label=[1, 2])])
    assert index(data, "--column", "label", "--manifest", data.parent / "all") == 2
    assert "part-3" in capsys.readouterr().err


def test_fixed_length_records_are_refused(data, capsys):
    with pytest.raises(SystemExit):
        index(data, "--record-bytes", 1, *BOTH)
    assert "have no features" in capsys.readouterr().err


def test_ranks_share_the_work_although_some_have_no_value_or_no_file(data, monkeypatch, reads):
    monkeypatch.setenv("WORLD_SIZE", "5")
    for rank in range(5):
        monkeypatch.setenv("RANK", str(rank))
        assert index(data, *BOTH) == 0
    reads.clear()
    assert (columns(data), reads) == ((LABELS, LENGTHS), WITHOUT_TOKENS)
