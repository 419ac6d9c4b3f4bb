import pickle
import random
import struct
import warnings
import zlib

import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import COMPRESS, everything, flip, framed, masked_crc, noise, write
from torchrecords._containers import salvage

# One payload holds framed records, which must never be taken for the file's own.
PAYLOADS = [b"first", b"", b"<" + framed(b"inner", b"records") + b">", b"0123456789" * 3, b"last"]
LFS_POINTER = (
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 99\n"
)


def variants(data):
    for position in range(len(data)):
        yield position, None, data[:position]
        for bits in (0x01, 0x80):
            yield (
                position,
                bits,
                data[:position] + bytes([data[position] ^ bits]) + data[position + 1 :],
            )


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.slow
def test_no_cut_or_altered_byte_gives_a_wrong_record(tmp_path, compression, kernels):
    ends = [len(framed(*PAYLOADS[:count])) for count in range(len(PAYLOADS) + 1)]
    for position, bits, data in variants(COMPRESS[compression](framed(*PAYLOADS))):
        path = tmp_path / f"{position}-{bits}"
        path.write_bytes(data)
        invisible = bits is None and position in ([0] if compression else ends)
        expected = PAYLOADS[: ends.index(position)] if invisible else PAYLOADS
        try:
            assert everything(tr.TFRecordDataset(path)) == expected
        except tr.CorruptRecordError:
            assert not invisible
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            kept = everything(tr.TFRecordDataset(path, on_corrupt="skip"))
        assert told or kept == expected
        if not compression:
            hit = sum(end <= position for end in ends) - 1
            assert kept == PAYLOADS[:hit] + (PAYLOADS[hit + 1 :] if bits else [])
        else:  # A broken header leaves stored bytes to be searched, with nothing to go by.
            assert set(kept) <= {*PAYLOADS, b"inner", b"records"}


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_no_cut_or_altered_byte_gives_a_wrong_fixed_length_record(tmp_path, compression, kernels):
    records = [noise(10, seed) for seed in range(8)]
    for position, bits, data in variants(COMPRESS[compression](b"".join(records))):
        path = tmp_path / f"{position}-{bits}"
        path.write_bytes(data)
        try:
            dataset = tr.FixedLengthRecordDataset(path, 10, compression_type=compression)
        except tr.CorruptRecordError:
            continue
        assert everything(dataset) == records


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_names_the_place_even_from_a_worker(tmp_path, workers):
    path = write(tmp_path / "odd: name", [b"x" * 1000] * 5)
    flip(path, 3 * 1016 + 50)
    with pytest.raises(
        tr.CorruptRecordError, match='copy it again, or pass on_corrupt="skip"'
    ) as caught:
        list(DataLoader(tr.TFRecordDataset(path), batch_size=5, shuffle=True, num_workers=workers))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.path, error.record, error.offset) == (str(path), 3, 3048)


def test_verify_false_skips_the_payloads_crc(tmp_path):
    flip(path := write(tmp_path / "data", [b"abc"]), 12)
    assert tr.TFRecordDataset(path, verify=False)[0] == b"`bc"


def test_a_truncated_file_says_what_is_missing_and_leaves_no_index(tmp_path, cache):
    (path := tmp_path / "data").write_bytes(framed(b"abc", bytes(100))[:60])
    message = "record 1 at byte 19: it needs 116 bytes but the file ends after 41"
    for index in (tr.TFRecordDataset, tr.build_index):
        with pytest.raises(tr.CorruptRecordError, match=message):
            index(path)
    assert [
        file for folder in (tmp_path, cache) for file in folder.rglob("*") if file.is_file()
    ] == [path]


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize(("length", "words"), [(2**31 - 1, "file ends"), (2**63, "the limit is")])
def test_a_huge_length_with_a_sound_crc_is_refused(tmp_path, length, words, compression, kernels):
    header = struct.pack("<Q", length)
    (tmp_path / "data").write_bytes(COMPRESS[compression](header + masked_crc(header) + bytes(99)))
    with pytest.raises(tr.CorruptRecordError, match=words):
        tr.TFRecordDataset(tmp_path / "data")


def test_an_lfs_pointer_is_named_whatever_it_is_read_as(tmp_path):
    (path := tmp_path / "data").write_bytes(LFS_POINTER)
    with pytest.raises(tr.CorruptRecordError, match="git lfs pull"):
        tr.TFRecordDataset(path)
    with pytest.raises(tr.CorruptRecordError, match="git lfs pull"):
        tr.FixedLengthRecordDataset(path, 1)


def test_control_characters_in_a_name_stay_text(tmp_path):
    (path := tmp_path / "a\x1b[2Jb\n").write_bytes(b"text")
    with pytest.raises(tr.CorruptRecordError, match=r"a\\x1b\[2Jb\\n"):
        tr.TFRecordDataset(path)


def test_skipping_says_how_much_and_where_on_every_opening(tmp_path, scans):
    path = write(tmp_path / "data", [b"%04d" % n for n in range(10)])
    flip(path, 41)
    flip(path, 153)
    message = r"2 damaged records, 40 bytes, in .*data \(bytes 40 to 60; bytes 140 to 160\)"
    for _ in range(2):
        with pytest.warns(UserWarning, match=message):
            dataset = tr.TFRecordDataset(path, on_corrupt="skip")
    assert everything(dataset) == [b"%04d" % n for n in range(10) if n not in (2, 7)]
    assert dataset.locate(2).offset == 60
    assert scans == ["data"]


def test_an_index_that_skipped_never_serves_a_strict_dataset(tmp_path):
    flip(path := write(tmp_path / "data", [b"a", b"b", b"c"]), 17)
    with pytest.warns(UserWarning, match="Left out"):
        (index,) = tr.build_index(path, on_corrupt="skip")
    (tmp_path / ".torchrecords" / "data.index").write_bytes((tmp_path / index).read_bytes())
    with pytest.raises(tr.CorruptRecordError):
        tr.TFRecordDataset(path)


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_skipping_survives_lost_zeroed_and_inserted_stretches(tmp_path, compression):
    sizes = random.Random(0).choices([50, 3000, 1_500_000], [60, 30, 1], k=300)
    payloads = [noise(size, seed) for seed, size in enumerate(sizes)]
    pieces = [framed(payload) for payload in payloads]
    pieces[10:14] = [bytes(len(piece)) for piece in pieces[10:14]]
    pieces[100], pieces[200] = pieces[100][:30], b"junk" * 50_000 + pieces[200]
    (tmp_path / "data").write_bytes(COMPRESS[compression](b"".join(pieces)))
    with pytest.warns(UserWarning, match="at least 3 damaged records"):
        dataset = tr.TFRecordDataset(tmp_path / "data", on_corrupt="skip")
    assert max(sizes) > 2**20
    assert everything(dataset) == payloads[:10] + payloads[14:100] + payloads[101:]


def test_skipping_keeps_all_that_precedes_invalid_deflate_data(tmp_path, kernels):
    payloads, deflater = [noise(2000, seed) for seed in range(600)], zlib.compressobj()
    sound = deflater.compress(framed(*payloads)) + deflater.flush(zlib.Z_SYNC_FLUSH)
    (tmp_path / "data").write_bytes(sound + b"\x07" * 100)
    with pytest.warns(UserWarning, match="whatever came after is lost"):
        assert everything(tr.TFRecordDataset(tmp_path / "data", on_corrupt="skip")) == payloads


def far_reaching_headers(count):
    """Sound headers, each of which claims nearly all that follows."""
    lengths = (struct.pack("<Q", 12 * (count - number) + 2_000_001) for number in range(count))
    return b"".join(length + masked_crc(length) for length in lengths) + b"?" * 2_000_100


@pytest.mark.parametrize(
    ("data", "sound"),
    [
        ((framed(bytes(200))[:-1] + b"?" + framed(bytes(200)) * 9) * 1000, 9000),
        ((b"?" * 216 + framed(bytes(200)) * 4) * 2000, 8000),
        (far_reaching_headers(2000), 0),
    ],
    ids=["payloads", "headers", "lengths"],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_skipping_much_damage_takes_work_in_proportion_to_the_file(http, monkeypatch, data, sound):
    (http.folder / "data").write_bytes(data)
    checked, crc32c = [], salvage.crc32c

    def counting(piece, *earlier):
        checked.append(len(piece))
        return crc32c(piece, *earlier)

    monkeypatch.setattr(salvage, "crc32c", counting)
    assert len(tr.TFRecordDataset(f"{http.url}/data", on_corrupt="skip")) == sound
    assert http.bytes_sent < 1.1 * len(data)
    assert len(checked) < 100_000 and sum(checked) < 300e6
