"""Folders, files that disagree, and files that are damaged."""

import base64
import gzip
import os
import sys

import pytest
import torch

import torchrecords as tr
from tests.parquet.files import chunk_of, pa, pq, write
from tests.support import everything, flip, plain
from torchrecords._cli import main


def rows_of(files, *arguments, **options):
    return plain(everything(tr.ParquetDataset(files, *arguments, **options)))


@pytest.fixture
def days(tmp_path):
    """As Spark leaves them, under a folder whose name only looks like a key."""
    root = tmp_path / "lr=0.1" / "events"
    for number, folder in enumerate(["day=01/city=New%20York", "day=2/city=7", "day=10/city=7"]):
        path = write(root / folder / "part-00000.snappy.parquet", {"id": [number]})
        path.with_name(f".{path.name}.crc").write_bytes(b"crc\0")
    (root / "_SUCCESS").touch()
    for name in ("_metadata", "_common_metadata"):
        pq.write_metadata(pq.read_schema(path), root / name)
    return root


def test_key_value_folders_are_columns(days):
    expected = [
        {"id": 0, "day": 1, "city": "New York"},
        {"id": 1, "day": 2, "city": "7"},
        {"id": 2, "day": 10, "city": "7"},
    ]
    assert sorted(rows_of(days), key=str) == expected
    assert sorted(rows_of(days / "day=*/*/*.parquet"), key=str) == expected
    assert rows_of([days / "day=10", days / "day=01"]) == [expected[2], expected[0]]
    tr.build_index(days, manifest=days.parent / "all")
    assert sorted(rows_of(days.parent / "all"), key=str) == expected


def test_a_folders_value_takes_a_features_type_and_is_never_stale(days):
    files = [days / "day=01", days / "day=2"]
    features = {"text": tr.Feature(str, key="day"), "day": tr.Feature(torch.float32)}
    assert rows_of(files, features) == [{"text": "01", "day": 1.0}, {"text": "2", "day": 2.0}]
    with pytest.raises(tr.FeatureError, match=r"day=01.*'city' is 'New York' in the folder"):
        rows_of(files, {"city": tr.Feature(torch.int64)})
    assert tr.ParquetDataset(days / "day=2").column("day").tolist() == [2]
    os.rename(days / "day=2", days / "day=3")
    assert tr.ParquetDataset(days / "day=3").column("day").tolist() == [3]


def test_a_folder_may_stand_for_null_and_a_stored_column_hides_one(tmp_path):
    write(tmp_path / "id=9/k=1/a.parquet", {"id": [1]})
    write(tmp_path / "id=9/k=__HIVE_DEFAULT_PARTITION__/a.parquet", {"id": [2]})
    assert rows_of(tmp_path) == [{"id": 1, "k": 1}, {"id": 2, "k": None}]
    assert rows_of(tmp_path, {"k": tr.Feature(torch.int8, default=0)}) == [{"k": 1}, {"k": 0}]


def test_the_commands_find_files_in_key_value_folders(days, capsys):
    assert main(["head", str(days), "-n", "1"]) == 0
    assert "  id: 0\n  day: 1\n  city: 'New York'" in capsys.readouterr().out


@pytest.mark.parametrize("place", ["local", "store"])
@pytest.mark.parametrize("part", ["", "/day=1", "/*/*.parquet", "/day=1/*", "/**"])
@pytest.mark.parametrize(
    ("kind", "log", "data"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json", "table"),
        ("Iceberg", "metadata/00001-5b1c.metadata.json", "table/data"),
        ("Hudi", ".hoodie/hoodie.properties", "table"),
    ],
)
def test_a_table_with_a_log_is_refused_unless_its_files_are_named(
    tmp_path, kind, log, data, part, place
):
    write(tmp_path / data / "day=1/a.parquet", {"id": [1]})
    root = f"{'local://' * (place == 'store')}{tmp_path}"
    assert len(tr.ParquetDataset(f"{root}/{data}{part}")) == 1
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).write_text("{}")
    for files in (f"{root}/{data}{part}", f"{root}/table"):
        with pytest.raises(ValueError, match=f"{kind} table"):
            tr.ParquetDataset(files)
    assert len(tr.ParquetDataset(f"{root}/{data}/day=1/a.parquet")) == 1


def test_folders_on_a_store_are_columns(days, http):
    url = f"{http.url}/lr=0.1/events/day%3D2/city=7/part-00000.snappy.parquet?a=b/c"
    assert rows_of(url) == [{"id": 1, "day": 2, "city": 7}]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"id": [2], "x": [0.5]}, "'x' is float64 here, and int64 in the first file"),
        ({"id": [2]}, "'x' is missing here, and int64"),
        ({"id": [2], "x": [1], "y": [[1]]}, "'y' is list<int64> here, and missing"),
    ],
)
def test_files_must_agree_in_the_columns_that_are_read(tmp_path, other, message):
    write(tmp_path / "a.parquet", {"id": [1], "x": [1]})
    write(tmp_path / "b.parquet", other)
    with pytest.raises(tr.RecordError, match=rf"b\.parquet: column {message}"):
        tr.ParquetDataset(tmp_path)
    assert rows_of(tmp_path, ["id"]) == [{"id": 1}, {"id": 2}]


def test_files_may_differ_in_how_they_hold_the_same_values(tmp_path):
    write(tmp_path / "0.parquet", {"text": [], "tokens": []})
    write(tmp_path / "1.parquet", {"text": pa.array(["a"]).dictionary_encode(), "tokens": [[1]]})
    tokens = pa.array([[2]], pa.large_list(pa.field("t", pa.int64(), nullable=False)))
    columns = {"tokens": tokens, "text": pa.array(["b"], pa.large_string())}
    write(tmp_path / "2.parquet", columns, use_compliant_nested_type=False)
    dataset = tr.ParquetDataset(tmp_path)
    for batch in (dataset.read_batch([0, 1]), *tr.IterableRecordDataset(dataset, 2, shuffle=False)):
        assert plain(batch) == {"text": ["a", "b"], "tokens": [[1], [2]]}


def test_columns_of_one_name_are_refused_unless_left_out(tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], names=["x", "x", "y"]), path := tmp_path / "a.parquet")
    with pytest.raises(tr.RecordError, match="2 columns are named 'x'"):
        tr.ParquetDataset(path)
    assert rows_of(path, ["y"]) == [{"y": 3}]


@pytest.fixture
def checked(tmp_path):
    """Three row groups, with a wrong bit in the values of the second that only a checksum shows."""
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    path = write(tmp_path / "a.parquet", {"id": range(30), "x": range(30)}, 10, **options)
    flip(path, chunk_of(path, 1, 1)[1] - 1)
    return path


@pytest.mark.parametrize("rows", [[12], range(30)])
def test_a_page_checksum_names_the_damaged_row_group(checked, rows):
    with pytest.raises(tr.CorruptRecordError, match=r"row group 1 .*checksum.*skip") as caught:
        tr.ParquetDataset(checked).read_batch(rows)
    error = caught.value
    assert (error.path, error.offset) == (str(checked), chunk_of(checked, 1)[0])
    assert error.record == max(10, rows[0])
    assert tr.ParquetDataset(checked, verify=False)[19]["x"] == 19 + 2**56
    assert len(rows_of(checked, ["id"])) == 30


@pytest.mark.parametrize("features", [None, ["id"]])
def test_skipping_leaves_out_the_same_row_group_whichever_columns_are_read(checked, features):
    with pytest.warns(UserWarning, match=r"a\.parquet"):
        rows = rows_of(checked, features, on_corrupt="skip")
    assert [row["id"] for row in rows] == [*range(10), *range(20, 30)]


def test_verify_finds_a_damaged_page(checked, capsys):
    assert main(["verify", str(checked)]) == 1
    assert "row group 1" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) // 2], "without the Parquet footer.*truncated"),
        (lambda data: data[:2], "truncated"),
        (lambda data: b"", "It is empty"),
        (lambda data: data[:-8] + b"\xff\xff\xff\x7fPAR1", "footer cannot be read: it claims"),
        (lambda data: data[:-99] + b"\xff" * 91 + data[-8:], "footer cannot be read"),
        (lambda data: data[:100] + data[600:], "row group . lies outside"),
        (gzip.compress, "decompress it"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS"),
    ],
)
def test_a_file_that_cannot_be_opened_is_named_with_the_cause(tmp_path, change, message):
    path = write(tmp_path / "a.parquet", {"id": range(300)}, 100)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(tr.CorruptRecordError, match=rf"a\.parquet: .*{message}"):
        tr.ParquetDataset(path)


def test_a_summary_file_is_not_read_as_rows(tmp_path):
    metadata = pq.read_metadata(write(tmp_path / "a.parquet", {"id": [1]}))
    metadata.set_file_path("a.parquet")
    metadata.write_metadata_file(tmp_path / "_metadata")
    with pytest.raises(tr.RecordError, match="summary of other Parquet files"):
        tr.ParquetDataset(tmp_path / "_metadata")


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_an_encrypted_file_is_refused_by_name(tmp_path, plaintext_footer):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return base64.b64encode(key)

    settings = encryption.EncryptionConfiguration(
        footer_key="f", column_keys={"k": ["x"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    path = write(tmp_path / "a.parquet", {"x": [1]}, encryption_properties=properties)
    for on_corrupt in ("raise", "skip"):
        with pytest.raises(tr.RecordError, match=r"a\.parquet: this Parquet file is encrypted"):
            tr.ParquetDataset(path, on_corrupt=on_corrupt)


@pytest.mark.slow
def test_a_wrong_bit_anywhere_gives_rows_or_an_error_that_names_the_file(tmp_path):
    """Some of these end the process if pyarrow's description of the chunk is simply looked at."""
    columns = {"text": list("aba"), "meta": [{"tokens": [1, 2]}] * 3}
    path = write(tmp_path / "a.parquet", columns, store_schema=False)
    sound, refused = path.read_bytes(), 0
    for position in range(len(sound)):
        path.write_bytes(sound)
        flip(path, position, 16)
        try:
            dataset = tr.ParquetDataset(path)
            dataset.read_batch(range(len(dataset)))
        except tr.RecordError as error:
            assert error.path == str(path)
            refused += 1
    assert refused > len(sound) / 4


def test_without_pyarrow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"torchrecords\[parquet\]"):
        tr.ParquetDataset("a.parquet")
