"""Sound files that are not what they were opened as, and .npy files."""

import gzip
import io
import lzma
import re
import struct
import zlib

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import everything, framed, plain, write
from torchrecords._cli import main

TOKENS = np.arange(64, dtype="<i4")
IDX = struct.pack(">4B3I", 0, 0, 8, 3, 5, 2, 2) + bytes(range(20))


def npy(array, version=None):
    np.lib.format.write_array(out := io.BytesIO(), array, version)
    return out.getvalue()


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # So that no test's name is in a message.

    def save(data, name="data"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
        return name

    return save


@pytest.mark.filterwarnings("error")
def test_each_npy_file_has_its_own_header(saved):
    arrays = [TOKENS, TOKENS.reshape((1,) * 30 + (64,)) + 64, TOKENS[:0], TOKENS + 128]
    contents = [
        npy(arrays[0], (3, 0)),
        npy(arrays[1]),
        npy(arrays[2]),
        gzip.compress(npy(arrays[3])),
    ]
    files = [saved(data, str(number)) for number, data in enumerate(contents)]
    dataset = tr.FixedLengthRecordDataset(files, 64, dtype="<i4", header_bytes="npy")
    assert torch.cat(everything(dataset)).tolist() == list(range(192))
    assert [dataset.locate(number).offset for number in (0, 5)] == [128, 192 + 64]
    reader = tr.FixedLengthRecordReader(files, 256, header_bytes="npy")
    assert [value for _, value in reader] == [arrays[n].tobytes() for n in (0, 1, 3)]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_structured_npy_file_gives_dicts(saved):
    rows = np.array([(1, 2.5), (3, 4.5)], [("字", "u1"), ("b", ">f4")])
    dataset = tr.FixedLengthRecordDataset(saved(npy(rows)), dtype=rows.dtype, header_bytes="npy")
    assert plain(dataset[1]) == {"字": 3, "b": 4.5}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (npy(TOKENS)[:-64], "describes 256 bytes, but 192 follow.*truncated"),
        (npy(TOKENS) * 2, "one array alone"),
        (npy(np.asfortranarray(TOKENS.reshape(8, 8))), "Fortran order"),
        (npy(np.array([None])), "pickled objects"),
        (npy(TOKENS.astype(">i4")), "holds '>i4' values, but dtype is '<i4'"),
        (npy(TOKENS.astype("<u2")), "holds '<u2' values"),
        (npy(TOKENS).replace(b"shape", b"shap("), "header cannot be read"),
        (TOKENS.tobytes(), "no .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_npy_file_that_would_be_misread_is_refused(saved, data, words):
    with pytest.raises((tr.CorruptRecordError, ValueError), match=words):
        tr.FixedLengthRecordDataset(saved(data), 64, dtype="<i4", header_bytes="npy")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("header_bytes", [0, 64])
def test_an_npy_header_is_never_read_as_data(saved, compress, header_bytes):
    path = saved(compress(npy(TOKENS)))
    assert b"".join(everything(tr.FixedLengthRecordDataset(path, 64))) == TOKENS.tobytes()
    assert b"".join(row for _, row in tr.FixedLengthRecordReader(path, 64)) == TOKENS.tobytes()
    with pytest.raises(tr.CorruptRecordError, match=r"header of 128 bytes.*Leave header_bytes out"):
        tr.FixedLengthRecordDataset(path, 64, header_bytes=header_bytes)


def test_an_npy_header_is_skipped_under_a_manifest_too(saved):
    files = [saved(npy(TOKENS), "a.npy"), saved(TOKENS.tobytes(), "b.bin")]
    tr.build_index(files, fixed_length=True, manifest="all")
    assert plain(everything(tr.FixedLengthRecordDataset("all", dtype="<i4"))) == [*range(64)] * 2


@pytest.mark.filterwarnings("error")
def test_an_npy_header_may_still_be_skipped_by_its_size(saved):
    dataset = tr.FixedLengthRecordDataset(
        saved(npy(TOKENS)), 100, header_bytes=128, drop_remainder=True
    )
    assert everything(dataset) == [TOKENS[:25].tobytes(), TOKENS[25:50].tobytes()]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "opened", [tr.TFRecordDataset, lambda files: tr.FixedLengthRecordDataset(files, 5)]
)
def test_an_idx_file_is_named_with_a_call_that_reads_it(saved, compress, opened):
    with pytest.raises(tr.CorruptRecordError, match="MNIST") as caught:
        opened(files := saved(compress(IDX)))
    call = re.search(r"FixedLengthRecordDataset\(.*\)", str(caught.value))[0]
    assert plain(eval(f"tr.{call}", {"tr": tr, "files": files})[4]) == [[16, 17], [18, 19]]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (IDX, "header_bytes=16"),
        (b"PK\3\4" + bytes(60), "a ZIP archive"),
        (framed(bytes(16)), "TFRecordDataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_read_as_fixed_length_records_only_on_request(
    saved, compress, data, words
):
    path = saved(compress(data))
    with pytest.raises(tr.CorruptRecordError, match=f"{words}.*header_bytes=0"):
        tr.FixedLengthRecordDataset(path, 4)
    assert b"".join(everything(tr.FixedLengthRecordDataset(path, 4, header_bytes=0))) == data


@pytest.mark.parametrize("label", [0, 3])
def test_records_with_no_framing_are_pointed_to_their_dataset(saved, label):
    with pytest.raises(tr.CorruptRecordError, match="FixedLengthRecordDataset"):
        tr.TFRecordDataset(saved(bytes([label, *range(1, 200)])))


def test_a_dataset_that_tf_data_saved_is_named(saved, tmp_path):
    saved(b"\x92\x02\x0c\n\0\x12\x04", "out/dataset_spec.pb")
    saved(b"\x12\x13" + b"1" * 19, "out/snapshot.metadata")
    write(tmp_path / "out/111/00000000.shard/00000000.snapshot", [b"tensor"])
    with pytest.raises(tr.CorruptRecordError, match=r"tf\.data saved.*\*\.snapshot"):
        tr.TFRecordDataset("out/**")
    assert everything(tr.TFRecordDataset("out/**/*.snapshot")) == [b"tensor"]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (IDX, "MNIST"),
        (gzip.compress(IDX), "MNIST"),
        (npy(TOKENS), "NumPy"),
        (b"Obj\1" + bytes(50), "Avro"),
        (b"\x89HDF\r\n\x1a\n" + bytes(50), "HDF5"),
        (b"SEQ\6" + bytes(50), "SequenceFile"),
        (b"\x82SNAPPY\0" + bytes(50), "snappy-java"),
        (lzma.compress(b"a", lzma.FORMAT_ALONE, preset=0), "xz -d"),
        (b"\x04\x22\x4d\x18" + bytes(50), "LZ4"),
        (b"\xff\xd8\xff\xe0" + bytes(50), "WholeFileDataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named_and_never_called_damaged(saved, data, name, capsys):
    with pytest.raises(tr.CorruptRecordError) as caught:
        tr.TFRecordDataset(saved(data))
    with pytest.warns(UserWarning) as told:
        tr.TFRecordDataset("data", on_corrupt="skip")
    assert main(["verify", "data"]) == 1
    for message in (str(caught.value), str(told[0].message), capsys.readouterr().out):
        assert name in message
        assert "damage" not in message


@pytest.mark.parametrize("flush", [zlib.Z_SYNC_FLUSH, zlib.Z_PARTIAL_FLUSH])
@pytest.mark.parametrize("records", [[], [b"a", b"b"]])
def test_gzip_that_was_flushed_but_not_closed_is_called_that(saved, flush, records, capsys):
    deflater = zlib.compressobj(wbits=31)
    path = saved(deflater.compress(framed(*records)) + deflater.flush(flush))
    with pytest.raises(tr.CorruptRecordError, match="flushed but not closed"):
        tr.TFRecordDataset(path)
    with pytest.warns(UserWarning, match="ends too soon") as told:
        assert everything(tr.TFRecordDataset(path, on_corrupt="skip")) == records
    assert "damage" not in str(told[0].message)
    for command, status in ("info", 2), ("head", 2), ("verify", 1):
        assert main([command, path]) == status
        printed = "".join(capsys.readouterr())
        assert "flushed but not closed" in printed
        assert "damage" not in printed
