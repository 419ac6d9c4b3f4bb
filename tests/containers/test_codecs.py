"""The codecs that can only be decoded from a file's start."""

import json
import random
import struct
import sys
import warnings

import pytest

import torchrecords as tr
from tests.compressors import SEQUENTIAL
from tests.support import (
    COMPRESS,
    everything,
    example,
    framed,
    ids,
    noise,
    open_numbered,
    source_of,
)
from torchrecords._cli import main

RECORDS = [noise(size, seed) for seed, size in enumerate([5, 0, 300_000, *[700] * 200])]
FEW = [b"first", b"", b"0123456789" * 3, b"last"]
each_codec = pytest.mark.parametrize("codec", SEQUENTIAL)


@pytest.fixture
def saved(tmp_path):
    def save(data, name="data"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.fixture
def copies(tmp_path_factory):
    return tmp_path_factory.mktemp("copies")


@each_codec
def test_a_dataset_reads_through_one_plain_copy(saved, copies, codec, scans):
    path = saved(SEQUENTIAL[codec](framed(*RECORDS)))
    order = random.Random(0).sample(range(len(RECORDS)), 50)
    for name in ("auto", codec.lower()):
        dataset = tr.TFRecordDataset(path, compression_type=name, cache_dir=copies)
        assert dataset.read_batch(order) == [RECORDS[number] for number in order]
    assert dataset.locate(2) == (str(path), 2, 37)
    assert source_of(dataset).meter.inflated == 0  # The first dataset left it in the cache.
    assert scans == ["data"]


@each_codec
def test_without_a_cache_dir_the_error_says_to_pass_one(saved, codec, scans):
    with pytest.raises(ValueError, match=f"data: {codec} data .* Pass cache_dir="):
        tr.TFRecordDataset(saved(SEQUENTIAL[codec](framed(*FEW))))
    assert scans == []


@each_codec
def test_readers_and_commands_need_no_copy(saved, codec, capsys):
    path = saved(SEQUENTIAL[codec](framed(*(example(id=n) for n in range(3000)))))

    def run(*arguments):
        assert main([*arguments, str(path), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert [value for _, value in tr.TFRecordReader(path)] == [example(id=n) for n in range(3000)]
    assert list(tr.infer_features(path)) == ["id"]
    assert run("info")["files"][0]["compression"] == codec
    assert run("verify")["records"] == 3000
    assert run("head")["records"][2]["features"]["id"]["values"] == [2]
    assert run("head", "--records=-1")["records"][0]["features"]["id"]["values"] == [2999]


@pytest.mark.parametrize("read", ["reader", "verify"])
def test_reading_in_order_never_starts_over(saved, http, read):
    size = saved(SEQUENTIAL["ZSTD"](framed(*(noise(300_000, n) for n in range(30))))).stat().st_size
    if read == "reader":
        assert len(list(tr.TFRecordReader(f"{http.url}/data"))) == 30
    else:
        assert main(["verify", f"{http.url}/data"]) == 0
    assert http.bytes_sent < 2.2 * size  # Once for the index, and once for the records.


def test_codecs_mix_in_a_shuffled_stream_from_a_server(saved, copies, http):
    for number, (name, compress) in enumerate(SEQUENTIAL.items()):
        saved(compress(framed(*(example(id=number * 50 + n) for n in range(50)))), name)
    dataset = open_numbered([f"{http.url}/{name}" for name in SEQUENTIAL], cache_dir=copies)
    assert sorted(ids(tr.IterableRecordDataset(dataset, 10, shuffle=True))) == [*range(300)]


@each_codec
def test_joined_files_read_as_one(saved, copies, codec):
    path = saved(b"".join(SEQUENTIAL[codec](framed(*part)) for part in (FEW, [], FEW)))
    assert everything(tr.TFRecordDataset(path, cache_dir=copies)) == FEW * 2


@each_codec
@pytest.mark.filterwarnings("error")
def test_an_empty_shard_holds_no_records(saved, copies, codec):
    suffix = codec.lower().removeprefix("hadoop_")
    path = saved(SEQUENTIAL[codec](b""), f"part-00000.tfrecord.{suffix}")
    for name in ("auto", codec):
        assert len(tr.TFRecordDataset(path, compression_type=name, cache_dir=copies)) == 0


def test_zstandard_may_start_with_a_frame_to_skip(saved, copies):
    path = saved(struct.pack("<III", 0x184D2A50, 4, 0) + SEQUENTIAL["ZSTD"](framed(*FEW)))
    assert everything(tr.TFRecordDataset(path, cache_dir=copies)) == FEW


@pytest.mark.parametrize("codec", ["ZSTD", "BZIP2", "XZ"])
def test_a_second_stream_with_a_damaged_header_is_not_lost_silently(saved, copies, codec):
    stream = SEQUENTIAL[codec](framed(*FEW))
    with pytest.raises(tr.CorruptRecordError, match=f"stray bytes follow the {codec} data"):
        tr.TFRecordDataset(saved(stream + b"?" + stream[1:]), cache_dir=copies)


@each_codec
@pytest.mark.slow
def test_no_cut_or_altered_byte_gives_a_wrong_record(saved, copies, codec):
    data = SEQUENTIAL[codec](framed(*FEW))
    for at in range(1, len(data), 3):
        for name, changed in ("cut", data[:at]), ("flip", data[:at] + b"\x55" + data[at + 1 :]):
            path = saved(changed, f"{name}-{at}")
            try:
                assert everything(tr.TFRecordDataset(path, cache_dir=copies)) == FEW
            except tr.CorruptRecordError as error:
                assert error.path == str(path)
            with warnings.catch_warnings(record=True) as told:
                warnings.simplefilter("always")
                kept = everything(tr.TFRecordDataset(path, cache_dir=copies, on_corrupt="skip"))
            assert kept == FEW or (told and set(kept) <= set(FEW))


@each_codec
def test_the_records_before_a_cut_can_be_had(saved, copies, codec):
    records = [noise(700, seed) for seed in range(800)]
    data = SEQUENTIAL[codec](framed(*records))
    path = saved(data[: len(data) * 3 // 4])
    with pytest.warns(UserWarning, match="ends too soon"):
        kept = everything(tr.TFRecordDataset(path, cache_dir=copies, on_corrupt="skip"))
    assert len(kept) > 300
    assert kept == records[: len(kept)]
    delivered = []
    with pytest.raises(tr.CorruptRecordError, match="ends too soon"):
        delivered.extend(value for _, value in tr.TFRecordReader(path))
    assert delivered == kept


@each_codec
def test_fixed_length_files_take_the_same_codecs(saved, copies, codec):
    path, name = saved(SEQUENTIAL[codec](b"H" + b"abcd" * 900)), codec
    if codec in ("ZSTD", "BZIP2", "XZ"):  # The others have no magic number to be found by.
        name = "auto"
    dataset = tr.FixedLengthRecordDataset(
        path, 4, header_bytes=1, compression_type=name, cache_dir=copies
    )
    assert everything(dataset) == [b"abcd"] * 900
    assert len(list(tr.FixedLengthRecordReader(path, 4, header_bytes=1, encoding=name))) == 900


@pytest.mark.parametrize("codec", ["SNAPPY", "HADOOP_SNAPPY", "HADOOP_LZ4"])
def test_a_fixed_length_file_is_decoded_if_its_name_and_content_agree(saved, codec):
    name = f"rows.{codec.lower().removeprefix('hadoop_')}"
    for data in (SEQUENTIAL[codec](b"abcd" * 9), b"abcd" * 9):
        assert [row for _, row in tr.FixedLengthRecordReader(saved(data, name), 4)] == [b"abcd"] * 9


@pytest.mark.parametrize("codec", ["SNAPPY", "HADOOP_SNAPPY", "HADOOP_LZ4", "ZSTD"])
def test_a_missing_codec_names_the_extra(saved, copies, codec, monkeypatch):
    path = saved(SEQUENTIAL[codec](framed(*FEW)))
    for module in ("cramjam", "zstandard"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"torchrecords\[codecs\]"):
        tr.TFRecordDataset(path, cache_dir=copies)


@pytest.mark.parametrize("codec", ["GZIP", "ZLIB", "ZSTD", "BZIP2", "XZ"])
@pytest.mark.parametrize("zeros", [1, 512, 2_000_000])
@pytest.mark.filterwarnings("error")
def test_zeros_after_the_last_stream_are_padding(saved, copies, codec, zeros):
    path = saved({**COMPRESS, **SEQUENTIAL}[codec](framed(*FEW)) + bytes(zeros))
    for on_corrupt in ("raise", "skip"):
        assert everything(tr.TFRecordDataset(path, cache_dir=copies, on_corrupt=on_corrupt)) == FEW
    assert (main(["verify", str(path)]), main(["head", "-n9", str(path)])) == (0, 0)


def test_zeros_in_place_of_a_gzip_member_are_damage(saved):
    member = COMPRESS["GZIP"](framed(*FEW))
    with pytest.raises(tr.CorruptRecordError, match="stray bytes"):
        tr.TFRecordDataset(saved(member + bytes(len(member)) + member))
