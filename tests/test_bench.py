"""`torchrecords bench`."""

import json

import pytest

from tests.support import example, write
from tests.tfds.folders import numbered
from torchrecords._cli import main


def bench(*arguments):
    return main(["bench", "--seconds", "0.05", *map(str, arguments)])


def test_it_prints_the_rate_and_where_the_time_goes(tmp_path, capsys):
    assert bench(write(tmp_path / "data", [example(id=n) for n in range(100)], "GZIP")) == 0
    printed = capsys.readouterr().out
    assert "features=['id']" in printed
    assert "records/s" in printed
    assert "parsing" in printed.lower()


@pytest.mark.parametrize("options", [[], ["--record-bytes", 20, "--header-bytes", 0]], ids=str)
def test_it_counts_records_over_many_short_epochs(tmp_path, capsys, options):
    path = write(tmp_path / "data", [b"\xff" * 4] * 7)
    assert bench(path, "--batch-size", 7, "--json", *options) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["records"] % 7 == 0 < report["records"]
    assert report["seconds"] >= 0.05
    assert report["bytes_per_second"] == pytest.approx(20 * report["records"] / report["seconds"])
    assert report["stages"]


@pytest.mark.parametrize(("options", "shown"), [([], "TFDSDataset"), (["--raw"], "as bytes")])
def test_it_takes_a_tfds_folder(tmp_path, capsys, options, shown):
    assert bench(numbered(tmp_path, range(9)), *options) == 0
    assert shown in capsys.readouterr().out


def test_no_records_are_an_error(tmp_path, capsys):
    assert bench(write(tmp_path / "data", [])) == 2
    assert "no records" in capsys.readouterr().err
