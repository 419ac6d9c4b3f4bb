"""Finding and parsing the lines of JSON Lines files, as people save them."""

import bz2
import gzip
import json
import lzma
import re
from codecs import BOM_UTF8

import pytest
import zstandard

import torchrecords as tr
from tests.compressors import SEQUENTIAL
from tests.containers.conformance import FormatConformance
from tests.fuzz.scanning import scanned
from tests.support import COMPRESS, PUBLIC, needs_public, public_files_of
from torchrecords._cli import main
from torchrecords._containers import json_lines
from torchrecords._containers.json_lines import JSONLinesContainer

ROWS = [{"id": n, "text": "é\u2028\x85\n" * n} for n in range(12)]
LINES = [json.dumps(row, ensure_ascii=False).encode() for row in ROWS]
CLEAN = b"\n".join(LINES) + b"\n"

pytestmark = pytest.mark.filterwarnings("ignore:Left out at least")


class TestJSONLines(FormatConformance):
    container, dataset, suffix = JSONLinesContainer, tr.JSONLinesDataset, ".jsonl"

    def write(self, path, texts):
        path.write_bytes("".join(json.dumps({"text": text}) + "\n" for text in texts).encode())

    def text_of(self, sample):
        return sample["text"]


def samples_in(dataset):
    return [dataset[number] for number in range(len(dataset))]


@pytest.fixture
def read(tmp_path_factory):
    def read(data, name="a.jsonl", **options):
        (path := tmp_path_factory.mktemp("lines") / name).write_bytes(data)
        return samples_in(tr.JSONLinesDataset(path, **options))

    return read


@pytest.fixture(params=[41, 1 << 20], ids=["short reads", "one read"])
def any_reads(request, monkeypatch):
    monkeypatch.setattr(json_lines, "_CHUNK", request.param)


VARIANTS = {
    "clean": CLEAN,
    "mark": BOM_UTF8 + CLEAN,
    "mark on a blank line": BOM_UTF8 + b"\r\n" + CLEAN,
    "joined files with marks": b"".join(BOM_UTF8 + line + b"\n" for line in LINES),
    "CRLF": b"\r\n".join(LINES) + b"\r\n",
    "no last newline": CLEAN[:-1],
    "blank lines": b"\n" * 99 + b"\n \t\r\n\n".join(LINES) + b"\n\n  ",
    "indented": b"".join(b"\t " + line + b" \n" for line in LINES),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, any_reads, variant, on_corrupt):
    assert read(VARIANTS[variant], on_corrupt=on_corrupt) == ROWS


@pytest.mark.parametrize("codec", ["GZIP", "ZLIB", *SEQUENTIAL])
def test_every_codec(read, tmp_path, codec):
    name = {"SNAPPY": "a.snappy", "HADOOP_SNAPPY": "a.snappy", "HADOOP_LZ4": "a.lz4"}.get(
        codec, "a"
    )
    assert read((COMPRESS | SEQUENTIAL)[codec](CLEAN), name, cache_dir=tmp_path) == ROWS


def test_values_are_those_of_json_loads(read):
    lines = ["[NaN, -Infinity, 1e999]", str(2**64 - 1), "1" * 30, r'"\ud83d"', '{"a": 1, "a": 2}']
    lines += ['"2020-01-02"', "[]", "{}", "-0.0", "0.1", "true", "null"]
    found = read("\n".join(lines).encode())
    assert json.dumps(found) == json.dumps(list(map(json.loads, lines)))


BAD_LINES = {
    b'{"a": 1} {"a": 2}': "Extra data at character 10",
    b'{"a": "\t\x1b[2J"}': r"Invalid control character at character 8, near `.*\\t\\x1b",
    b'{"a": "caf\xe9"}': r"not UTF-8 text \(byte 10 is 0xe9\)",
    b"{'a': 1}": "double quotes at character 2",
    b'{"a": ': "Expecting value",
    b"[" * 129 + b"]" * 129: "more than 128 deep",
    b"[" * 100_000: "more than 128 deep",
    b"1" * 5000: "more digits than Python reads",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=lambda line: repr(line[:12]))
@pytest.mark.parametrize("at", [0, 7])
def test_a_bad_line_is_named_as_an_editor_counts_and_skip_leaves_it_out(read, line, at):
    data = b"\n" + b"\n\n".join([*LINES[:at], line, *LINES[at:]]) + b"\n"
    problem = rf'a\.jsonl: record {at} .*line {2 * at + 2}\b.*{BAD_LINES[line]}.*on_corrupt="skip"'
    with pytest.raises(tr.CorruptRecordError, match=problem):
        read(data)
    assert read(data, on_corrupt="skip") == ROWS


def test_line_numbers_count_what_was_skipped(tmp_path, any_reads):
    lines = [b"", *LINES[:4], b"{", b"", *LINES[4:], b'{"id": "x"}']
    (path := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    dataset = tr.JSONLinesDataset(path, {"id": tr.Feature(str)}, on_corrupt="skip")
    for number, line in enumerate(LINES):
        with pytest.raises(tr.FeatureError, match=f"line {lines.index(line) + 1}: feature 'id'"):
            dataset[number]


def test_verify_names_every_bad_line_the_first_included(tmp_path, capsys):
    (path := tmp_path / "a.jsonl").write_bytes(b"// exported\n" + CLEAN + b"\0\0\n" + CLEAN)
    assert main(["verify", str(path)]) == 1
    report = capsys.readouterr().out
    assert re.findall(r"line (\d+) is not JSON", report) == ["1", "14"]
    assert "24 sound records" in report


def test_a_cut_last_line_is_found_when_the_file_is_opened(tmp_path, any_reads):
    (path := tmp_path / "a.jsonl").write_bytes(CLEAN[:-5])
    with pytest.raises(tr.CorruptRecordError, match=r"record 11 .*line 12 .*truncated"):
        tr.JSONLinesDataset(path)
    assert samples_in(tr.JSONLinesDataset(path, on_corrupt="skip")) == ROWS[:-1]


@pytest.mark.parametrize("ending", [b"\n" + CLEAN, b""], ids=["inside", "last"])
@pytest.mark.parametrize("size", [301, 5000])
def test_a_line_past_the_limit(read, monkeypatch, any_reads, ending, size):
    monkeypatch.setattr(json_lines, "MAX_LINE", 300)
    assert read(b'"%s"\n' % (b"x" * 297)) == ["x" * 297]
    data = CLEAN + b'"%s"' % (b"x" * (size - 2)) + ending
    with pytest.raises(tr.CorruptRecordError, match="line 13 has more than 300 bytes"):
        read(data)
    assert read(data, on_corrupt="skip") == ROWS + ROWS * bool(ending)


OTHER_FILES = {
    "indented array": (json.dumps(ROWS, indent=2).encode(), "one JSON array.*jq -c"),
    "an item on each line": (b"[" + b",\n".join(LINES) + b"]", "one JSON array"),
    "cut array": (b"[" + b",\n".join(LINES)[:-9], "one JSON array"),
    "json.dump": (json.dumps(ROWS).encode(), "one JSON array"),
    "indented object": (json.dumps({"rows": ROWS}, indent=1).encode(), "one JSON object"),
    "PowerShell": (CLEAN.decode().encode("utf-16"), "UTF-16.*iconv"),
    "UTF-16 with no mark": (CLEAN.decode().encode("utf-16-be"), "UTF-16"),
    "CR": (b"\r".join(LINES), "CR alone"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_what_is_not_json_lines_is_refused_by_name(read, kind, on_corrupt):
    data, problem = OTHER_FILES[kind]
    with pytest.raises(tr.CorruptRecordError, match=rf"a\.json: .*{problem}"):
        read(data, "a.json", on_corrupt=on_corrupt)


def test_one_line_that_is_a_list_is_a_record_of_a_jsonl_file(read):
    assert read(json.dumps(ROWS).encode()) == [ROWS]


@pytest.mark.parametrize("name", ["{}.jsonl", "{}.json.gz", "{}.jsonl.gz"])
def test_json_files_that_describe_the_shards_are_left_out(tmp_path, name):
    for number in range(2):
        (tmp_path / name.format(number)).write_bytes(
            gzip.compress(CLEAN) if "gz" in name else CLEAN
        )
    (tmp_path / "dataset_info.json").write_text(json.dumps({"splits": ["train"]}, indent=2))
    (tmp_path / "stats.json").write_text('{"rows": 24}\n')
    with pytest.warns(UserWarning, match=r"dataset_info\.json.*stats\.json"):
        assert samples_in(tr.JSONLinesDataset(tmp_path)) == ROWS * 2


def test_a_side_file_that_its_start_does_not_tell_from_a_shard_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(CLEAN)
    (tmp_path / "vocab.json").write_text(json.dumps({f"word{n}": n for n in range(2000)}))
    with pytest.raises(tr.CorruptRecordError, match=r"vocab\.json: .*json\.dump.*leave it out"):
        tr.JSONLinesDataset(tmp_path)


def test_what_an_index_stores_stays_as_users_saved_it():
    container = JSONLinesContainer()
    sections = scanned(container, BOM_UTF8 + b"1\r\n22\n\n\n3").directory.sections
    assert {name: data.view("<i8").tolist() for name, data in sections.items()} == {
        "extents": [3, 6, 6, 9, 11, 12],
        "lines": [2, 5],
    }
    assert container.index_kind("") == "json-lines.index"


def test_shards_that_are_named_json_are_all_read(tmp_path):
    (tmp_path / "a.json").write_bytes(CLEAN)
    (tmp_path / "b.json").write_bytes(LINES[0] + b"\n")
    (tmp_path / "c.jsonl").write_bytes(CLEAN)
    assert samples_in(tr.JSONLinesDataset(tmp_path)) == [*ROWS, ROWS[0], *ROWS]


@needs_public
def test_other_peoples_files_read_as_json_reads_them(tmp_path):
    openers = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstandard.open}
    files = public_files_of("jsonl")
    assert len(files) >= 8
    for file in files:
        path = PUBLIC / file["path"]
        with openers.get(path.suffix, open)(path, "rb") as stream:
            expected = list(map(json.loads, stream.read().splitlines()))
        dataset = tr.JSONLinesDataset(path, index_dir=tmp_path, cache_dir=tmp_path)
        assert len(dataset) == file["count"]
        assert samples_in(dataset) == expected
        inferred = tr.JSONLinesDataset(path, "auto", index_dir=tmp_path, cache_dir=tmp_path)
        names = inferred.read_batch(range(len(dataset)))
        assert {name.split("/")[0] for name in names} >= {k for k, v in expected[0].items() if v}
