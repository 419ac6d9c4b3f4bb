import gzip
import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.riegeli import BLOCK, write_array_record
from tests.support import ORACLE, everything, example, flip, plain, python, torchrun, write
from torchrecords._cli import main

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
NASTY = "../\x1b[2J\n'key"


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        out, err = capsys.readouterr()
        assert "\x1b" not in out + err
        return err if status == 2 else json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def data(tmp_path):
    def record(n):
        optional = {"sometimes": [0.1, float("nan")]} if n % 2 else {}
        return example({"steps": [1] * n}, id=n, text=b"\x1b[31m", **{NASTY: PNG}, **optional)

    return write(tmp_path / "data" / "a.tfrecord", [record(n) for n in range(4)])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--help", "index", "info", "head", "verify"])
def test_no_command_but_bench_imports_torch(data, command):
    result = python("-X", "importtime", "-m", "torchrecords", command, data)
    imported = [line.rpartition("|")[2].strip() for line in result.stderr.splitlines()]
    assert "torchrecords._cli" in imported
    assert "torch" not in imported


def test_info_describes_files_and_features(run, data):
    report = run("info", data, "--json")
    assert (report["records"], report["bytes"], report["payload"]) == (
        4,
        data.stat().st_size,
        "SequenceExample",
    )
    assert report["features"]["sometimes"] == {"type": "float32", "length": [2, 2], "present": 0.5}
    assert report["sequence_features"]["steps"]["steps"] == [0, 3]
    assert run("info", data, "--json", "--max-records", 1)["records_sampled"] == 1
    text, pasted = run("info", data), {"tr": tr, "torch": torch}
    exec(text[text.index("features={") :], pasted)
    sample = tr.TFRecordDataset(
        data, pasted["features"], sequence_features=pasted["sequence_features"]
    )[2]
    assert plain(sample) == {
        "id": 2,
        "text": b"\x1b[31m",
        NASTY: PNG,
        "sometimes": [],
        "steps": [1, 1],
    }


def test_info_tells_the_state_of_the_index(run, data):
    def state():
        return run("info", data, "--json")["files"][0]["index"]

    assert [state(), state()] == ["missing", "in the cache"]
    run("index", data)
    assert state() == "up to date"
    write(data, [b"not an example"], "ZLIB")
    assert state() == "stale or damaged"
    assert "not Examples" in run("info", data)
    assert "ZLIB" in run("info", data)


def test_head_shows_the_first_or_chosen_records_and_saves_images(run, data, tmp_path, scans):
    text = run("head", data, "-n", 2, "--save-images", tmp_path / "images")
    assert "sometimes: float32[2] [0.1, 'nan']" in text
    assert "PNG image, 48 bytes" in text
    assert [path.read_bytes() for path in (tmp_path / "images").iterdir()] == [PNG, PNG]
    assert scans == []
    last, first = run("head", data, "--records=-1,0", "--json")["records"]
    assert (last["record"], last["features"]["id"]["values"]) == (3, [3])
    assert (last["feature_lists"]["steps"]["steps"], first["feature_lists"]["steps"]["steps"]) == (
        [[1]] * 3,
        [],
    )
    assert (
        run("head", ORACLE / "files/many.tfrecord.zz", "--json", "-n", 300)["records"][-1]["record"]
        == 299
    )


def test_verify_lists_every_damaged_range(run, tmp_path):
    path = write(tmp_path / "a", [b"1234"] * 5)
    assert "5 sound records in 1 file; no damage" in run("verify", path)
    flip(path, 21)
    flip(path, 73)
    (tmp_path / "b").write_bytes((ORACLE / "files/gzip_cut_trailer.tfrecord.gz").read_bytes())
    first, second = run("verify", tmp_path, "--json", "--workers", 1, status=1)["files"]
    assert (first["records"], first["damaged_ranges"]) == (3, [[20, 40], [60, 80]])
    assert second["records"] == 5
    assert second["problem"].startswith("the GZIP stream ends too soon")
    assert f"{path}: bytes 60 to 80 are damaged" in run("verify", path, status=1)
    assert run("info", path, "--on-corrupt", "skip", "--json")["records"] == 3
    assert "--on-corrupt skip" in run("head", path, status=2)


def test_array_record_files(run, tmp_path):
    path = write_array_record(tmp_path / "a", [example(id=n) for n in range(5)], "group_size:2")
    assert "tr.ArrayRecordDataset" in run("info", path)
    report = run("info", path, "--json")
    assert (report["records"], list(report["features"])) == (5, ["id"])
    assert report["files"][0].items() >= {"compression": "ZSTD", "group_size": 2}.items()
    assert "id: int64[1] [2]" in run("head", path)
    (third,) = run("head", path, "--records", 2, "--json")["records"]
    assert "5 sound records in 1 file; no damage" in run("verify", path)
    flip(path, 110)
    flip(path, BLOCK + 9)
    (found,) = run("verify", path, "--json", status=1)["files"]
    assert found["damaged_ranges"] == [[64, third["offset"]], [BLOCK, BLOCK + 24]]
    assert found["records"] == 3
    assert "--on-corrupt skip" in run("head", path, status=2)
    os.truncate(path, BLOCK)
    assert "truncated" in run("verify", path, status=1)


def test_npy_files(run, tmp_path):
    np.save(tmp_path / "rows.npy", np.frombuffer(b"abcdef", "u1"))
    records = run("head", tmp_path, "--record-bytes", 3, "--header-bytes", "npy", "--json")
    assert [record["payload"] for record in records["records"]] == ["abc", "def"]


def test_fixed_length_files(run, tmp_path):
    (path := tmp_path / "rows").write_bytes(gzip.compress(b"HHabcdefgF"))
    layout = ["--record-bytes", 3, "--header-bytes", 2, "--footer-bytes", 1]
    assert "only 1 of its 3 bytes" in run("verify", path, *layout, status=1)
    assert "2 records" in run("index", path, *layout, "--drop-remainder")
    assert run("info", path, *layout, "--hop-bytes", 2, "--json")["records"] == 3
    assert [
        r["payload"] for r in run("head", path, *layout, "--hop-bytes", 4, "--json")["records"]
    ] == ["abc", "efg"]
    assert "looks GZIP" in run("info", path, *layout, "--compression-type", "none", status=2)


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda t: t.replace("\n", "\r\n"),
        lambda t: "\ufeff" + t,
        lambda t: t.replace(" ", "\t") + "\n\n",
        str.strip,
    ],
)
def test_text_indexes_are_exported_and_imported(run, tmp_path, scans, saved):
    path = write(tmp_path / "a.tfrecord", [b"abc", b"", b"defgh"])
    run("index", path, "--export-text", "--index-dir", tmp_path / "out")
    text = (tmp_path / "out" / "a.tfrecord.idx").read_text()
    assert text == "0 19\n19 16\n35 21\n"
    (tmp_path / "a.idx").write_bytes(saved(text).encode())
    scans.clear()
    run("index", path, "--import-text", tmp_path)
    assert (everything(tr.TFRecordDataset(path)), scans) == ([b"abc", b"", b"defgh"], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0 19\n19 16\n", "record 2 at byte 35: .* ends here"),
        ("0 19\n35 21\n", "record 1 at byte 19"),
        ("0 35\n35 21\n", "record 0 at byte 0"),
        ("0 19\n19 16\n35 999999999999\n", "record 2"),
        ("0 19\n19,16\n", "line 2"),
    ],
)
def test_a_text_index_that_does_not_fit_is_refused(run, tmp_path, text, words):
    path = write(tmp_path / "a", [b"abc", b"", b"defgh"])
    (tmp_path / "a.idx").write_text(text)
    assert re.search(words, run("index", path, "--import-text", tmp_path / "a.idx", status=2))
    assert not list(tmp_path.glob(".torchrecords/*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["info", "nothing*"],
        ["index", ORACLE / "files/long_text.tfrecord"],
        ["head", ORACLE / "files/five.tfrecord", "--records", "5"],
    ],
)
def test_an_error_is_one_line(arguments, tmp_path):
    result = python("-m", "torchrecords", *arguments, "--index-dir", tmp_path, check=False)
    assert (result.returncode, len(result.stderr.splitlines()), result.stdout) == (2, 1, "")


def test_urls_take_storage_options(run, data, http):
    options = json.dumps({"headers": {"X-Test": "1"}})
    assert (
        run("verify", f"{http.url}/data/a.tfrecord", "--storage-options", options, "--json")[
            "records"
        ]
        == 4
    )


def test_a_terminal_gets_a_progress_bar(data):
    terminal, device = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "torchrecords", "index", data, "--force"],
        stderr=device,
        check=True,
        timeout=60,
    )
    assert b"Indexing" in os.read(terminal, 4096)
    os.close(terminal)
    os.close(device)


@pytest.mark.slow
def test_ranks_share_the_files_under_torchrun(tmp_path):
    for name in "abc":
        write(tmp_path / name, [b""])
    output = torchrun(2, "-m", "torchrecords", "index", tmp_path).stdout
    assert "rank 0: 2 records in 2 files" in output
    assert "rank 1: 1 record in 1 file" in output
    assert len(list(tmp_path.glob(".torchrecords/*"))) == 3


def test_info_on_a_manifest_opens_only_the_files_that_it_samples(run, tmp_path):
    files = [write(tmp_path / name, [example(id=1)] * 3) for name in "abc"]
    tr.build_index(files, manifest=tmp_path / "manifest")
    size = files[1].stat().st_size
    files[1].unlink()
    report = run("info", tmp_path / "manifest", "--max-records", 2, "--json")
    assert (report["records"], report["bytes"], list(report["features"])) == (9, 3 * size, ["id"])
