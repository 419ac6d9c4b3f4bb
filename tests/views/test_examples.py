"""The examples of packs and buckets. They run in this process, which saves importing torch."""

import re
import runpy

import pytest
import torch

from tests.support import ROOT, require

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_thread():
    """Such small models are far slower on several."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def figures(name, capsys, *patterns):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    output = capsys.readouterr().out
    return [list(map(float, re.findall(pattern, output))) for pattern in patterns]


def test_a_transformer_learns_from_packed_pairs(capsys):
    losses, (fill,) = figures("packed_pairs", capsys, r"loss ([\d.]+)", r"(\d+)% full")
    assert losses[2] < losses[0] / 2
    assert fill >= 90


def test_speech_is_batched_by_its_stored_duration(capsys):
    require("soundfile")
    losses, seconds = figures("speech_buckets", capsys, r"loss ([\d.]+)", r"([\d.]+) seconds")
    assert losses[2] < losses[0] / 2
    assert 7 < max(seconds) <= 8
