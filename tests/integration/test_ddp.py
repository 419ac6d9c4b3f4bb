"""Real torchrun jobs over gloo. Every rank starts with no index."""

import json

import pytest

from tests.jobs import job
from tests.support import ROOT, example, torchrun, write

JOB = ROOT / "tests" / "integration" / "job.py"

pytestmark = pytest.mark.slow


def delivered(folder):
    return [sorted(epoch) for epoch in json.loads((folder / "checkpoint").read_text())["epochs"]]


def files(folder, sizes, compression):
    for number, size in enumerate(sizes):
        start = sum(sizes[:number])
        write(
            folder / "data" / str(number),
            [example(id=n) for n in range(start, start + size)],
            compression,
        )
    return folder / "data"


def test_one_file_for_all_ranks_under_torchrun_with_its_defaults(tmp_path, cache):
    torchrun(2, JOB, files(tmp_path, [33], None), tmp_path, "global", "fork")
    assert delivered(tmp_path) == [list(range(33))] * 2
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize(
    ("ranks", "sizes", "method"), [(3, [50, 0, 1, 10], "fork"), (2, [33], "spawn")]
)
def test_uneven_files_and_one_file_for_all_ranks(tmp_path, cache, ranks, sizes, method):
    job(JOB, files(tmp_path, sizes, None), tmp_path, "global", method, ranks=ranks)
    assert delivered(tmp_path) == [list(range(sum(sizes)))] * 2
    assert len(list(cache.iterdir())) == len(sizes)


def test_a_job_killed_mid_epoch_resumes_with_three_ranks_in_place_of_two(tmp_path):
    arguments = [JOB, files(tmp_path, [70, 33], "GZIP"), tmp_path, "window", "fork"]
    assert job(*arguments, 4, ranks=2, check=False).returncode != 0
    assert list(map(len, delivered(tmp_path))) == [40, 0]
    job(*arguments, ranks=3)
    assert delivered(tmp_path) == [list(range(103))] * 2
