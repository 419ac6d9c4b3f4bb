"""Finding the samples of a tar archive, sound or damaged."""

import gzip
import tarfile

import pytest

import torchrecords as tr
from tests.containers.conformance import FormatConformance
from tests.containers.tars import FORMATS, archive, edited, entries, shard
from tests.fuzz.scanning import scanned
from tests.support import PUBLIC, flip, needs_public, noise, require
from torchrecords._cli import main
from torchrecords._containers import tar_walk
from torchrecords._containers.tar import TarContainer

SAMPLES = [
    {"__key__": f"d/{n}", "jpg": noise(700 * n, n), "txt": b"caption", "cls": b"%d" % n}
    for n in range(5)
]

pytestmark = pytest.mark.filterwarnings("ignore:Left out at least")


class TestTar(FormatConformance):
    container, dataset, suffix = TarContainer, tr.TarDataset, ".tar"

    def write(self, path, texts):
        path.write_bytes(shard({"__key__": n, "txt": t.encode()} for n, t in enumerate(texts)))

    def text_of(self, sample):
        return sample["txt"].decode()


@pytest.fixture
def read(tmp_path_factory):
    def read(data, **options):
        (path := tmp_path_factory.mktemp("shard") / "a.tar").write_bytes(data)
        dataset = tr.TarDataset(path, **options)
        return [dataset[number] for number in range(len(dataset))]

    return read


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_samples_are_read_whatever_falls_at_the_end_of_a_read(read, monkeypatch, format, compress):
    for name in ("_CHUNK", "_SHORT_CHUNK"):
        monkeypatch.setattr(tar_walk, name, 1024)
    assert read(compress(shard(SAMPLES, format))) == SAMPLES


def test_a_sample_is_a_run_of_one_key(read, kernels):
    members = [
        ("v1.0/a.seg.TXT", b"1"),
        ("v1.0", b"", {"type": tarfile.DIRTYPE}),
        ("v1.0/._a.jpg", b"macOS"),
        ("v1.0/a.jpg", b""),
        ("README", b"no dot"),
        ("./b.txt", b"2"),
        ("v1.0/a.txt", b"3"),
        ("../../\udcff" + "é" * 200 + ".txt", b"4"),
    ]
    assert read(archive(members)) == [
        {"__key__": "v1.0/a", "seg.txt": b"1", "jpg": b""},
        {"__key__": "./b", "txt": b"2"},
        {"__key__": "v1.0/a", "txt": b"3"},
        {"__key__": "../../\udcff" + "é" * 200, "txt": b"4"},
    ]


def test_what_an_index_stores_stays_as_users_saved_it():
    sections = scanned(TarContainer(), shard(SAMPLES[:2])).directory.sections
    assert sections["offsets"].view("<i8").tolist() == [0, 11 * 512, 24 * 512]
    assert TarContainer().index_kind("") == "tar.index"


def test_joined_archives_are_all_read_and_share_no_sample(read):
    assert read(shard(SAMPLES[:2]) + archive([]) + shard(SAMPLES[1:])) == SAMPLES[:2] + SAMPLES[1:]


def test_every_cut_is_an_error_and_skip_keeps_exactly_the_whole_samples(read):
    data = shard(SAMPLES[:3], "ustar")
    ends = [member.offset_data + member.size for member in entries(data)[2::3]]
    for size in [*range(ends[1] - 1, ends[2] + 1500, 256), ends[1], ends[2]]:
        with pytest.raises(tr.CorruptRecordError, match=r"a\.tar: record \d at byte .*truncated"):
            read(data[:size])
        whole = sum(end <= size for end in ends)
        assert read(data[:size], on_corrupt="skip") == SAMPLES[:whole], size


def test_a_cut_names_the_member(read):
    data = shard(SAMPLES)
    member = entries(data)[6]
    with pytest.raises(tr.CorruptRecordError, match=r"record 2 .*1,300 bytes before .*'d/2\.jpg'"):
        read(data[: member.offset_data + 100])
    with pytest.raises(tr.CorruptRecordError, match=r"no end marker after member 'd/1\.cls'"):
        read(data[: member.offset])


@pytest.mark.parametrize("format", ["ustar", "pax"])
@pytest.mark.parametrize("member", [0, 2, 6, 7, 8, 14])
@pytest.mark.parametrize("harm", [b"?", b"?" * 512, bytes(512)], ids=["byte", "noise", "zeros"])
def test_a_damaged_header_costs_only_its_sample(read, format, member, harm):
    data = bytearray(shard(SAMPLES, format))
    at = entries(data)[member].offset_data - 512
    data[at : at + len(harm)] = harm
    with pytest.raises(tr.CorruptRecordError, match=r"a\.tar: .*(header|not a tar)"):
        read(data)
    assert read(data, on_corrupt="skip") == [s for n, s in enumerate(SAMPLES) if n != member // 3]


def test_verify_knows_an_archive_whose_first_header_is_damaged(tmp_path, capsys):
    (tmp_path / "a.tar").write_bytes(b"?" + shard(SAMPLES, "gnu")[1:])
    assert main(["verify", str(tmp_path)]) == 1
    assert "4 sound records" in capsys.readouterr().out


def test_an_archive_inside_a_damaged_member_gives_no_samples(read):
    inner = shard([{"__key__": "inner", "tar": b"x"}])
    samples = [{"__key__": key, "tar": inner} for key in "abc"]
    data = bytearray(shard(samples))
    data[entries(data)[1].offset_data - 512] ^= 1
    assert read(data, on_corrupt="skip") == samples[::2]


def test_a_field_twice_in_a_sample(read):
    data = archive([("a.txt", b"1"), ("b\x1b.txt", b"2"), ("b\x1b.TXT", b"3"), ("c.txt", b"4")])
    with pytest.raises(
        tr.CorruptRecordError, match=r"record 1 .*'b\\x1b' has the field 'txt' twice"
    ):
        read(data)
    assert [sample["txt"] for sample in read(data, on_corrupt="skip")] == [b"1", b"4"]


@pytest.mark.parametrize(
    ("ending", "problem"), [(b"\n", "1 stray bytes"), (b"?" * 600, "no other archive")]
)
def test_bytes_after_the_end_are_damage_that_costs_no_sample(read, ending, problem):
    with pytest.raises(tr.CorruptRecordError, match=problem):
        read(shard(SAMPLES) + ending)
    assert read(shard(SAMPLES) + ending, on_corrupt="skip") == SAMPLES


def test_the_zeros_of_an_unfinished_download_are_not_an_end_marker(read):
    data = shard(SAMPLES)
    assert read(data.ljust(2 << 20, b"\0")) == SAMPLES  # As `tar --blocking-factor=4096` pads it.
    data = data[: entries(data)[8].offset_data] + bytes(2 << 20)
    with pytest.raises(tr.CorruptRecordError, match=r"record 2 .*unfinished download"):
        read(data)
    assert read(data, on_corrupt="skip") == SAMPLES[:2]


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_a_sparse_member_is_refused_by_name(read, on_corrupt):
    data = archive([("a.txt", b"x"), ("b.bin", b"", {"type": tarfile.GNUTYPE_SPARSE})], "gnu")
    with pytest.raises(tr.CorruptRecordError, match=r"after member 'a\.txt' .*without --sparse"):
        read(data, on_corrupt=on_corrupt)


def test_sizes_past_the_limits_are_refused_with_nothing_allocated(read, monkeypatch):
    data = shard(SAMPLES)
    with pytest.raises(
        tr.CorruptRecordError, match="more than 1,048,576 bytes, which is the limit"
    ):
        read(edited(data, 0, 124, b"7" * 11))
    with pytest.raises(tr.CorruptRecordError, match="before the end of member"):
        read(edited(data, 1024, 124, b"\x80" + (2**61).to_bytes(11, "big")))
    monkeypatch.setattr(tar_walk, "MAX_RECORD", 8400)
    with pytest.raises(tr.CorruptRecordError, match="'d/4' has more than 8,400 bytes"):
        read(data)


def test_headers_are_checked_again_as_they_are_read(tmp_path):
    data = shard([{"__key__": n, "bin": noise(40_000, n)} for n in range(9)])
    (path := tmp_path / "a.tar").write_bytes(data)
    dataset = tr.TarDataset(path)
    flip(path, entries(data)[4].offset_data - 512)
    with pytest.raises(tr.RecordError, match=r"a\.tar: record 4 "):
        dataset.read_batch([3, 4, 5])


def test_the_side_files_of_img2dataset_are_left_out(tmp_path):
    for number in range(2):
        (tmp_path / f"0000{number}.tar").write_bytes(shard(SAMPLES))
        (tmp_path / f"0000{number}_stats.json").write_text("{}")
        (tmp_path / f"0000{number}.parquet").write_bytes(b"PAR1\x15\x04" + bytes(99) + b"PAR1")
    with pytest.warns(UserWarning, match=r"Left out.*00000\.parquet"):
        assert len(tr.TarDataset(tmp_path)) == 2 * len(SAMPLES)


@needs_public
def test_other_peoples_shards_read_as_webdataset_reads_them(tmp_path):
    require("webdataset")
    from webdataset.tariterators import group_by_keys, tar_file_expander

    paths = [*PUBLIC.glob("*/*.tar"), *PUBLIC.glob("*/*.tgz")]
    assert len(paths) >= 5
    for path in paths:
        with open(path, "rb") as stream:
            expected = list(group_by_keys(tar_file_expander([{"url": "", "stream": stream}])))
        expected = [{k: v for k, v in sample.items() if k != "__url__"} for sample in expected]
        dataset = tr.TarDataset(path, index_dir=tmp_path)
        assert [dataset[number] for number in range(len(dataset))] == expected
        inferred = tr.TarDataset(path, "auto", index_dir=tmp_path)
        assert inferred.read_batch(range(len(dataset)))["__key__"] == [
            s["__key__"] for s in expected
        ]
