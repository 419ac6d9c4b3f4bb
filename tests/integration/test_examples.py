import re

import pytest

from tests.jobs import job
from tests.support import ROOT, require

EXAMPLES = ROOT / "examples"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    ["quickstart", "cifar_binary", "token_windows", "variable_length"],
)
def test_the_loss_falls(name):
    losses = [
        float(loss) for loss in re.findall(r"loss ([\d.]+)", job(EXAMPLES / f"{name}.py").stdout)
    ]
    assert len(losses) == 3
    assert losses[-1] < losses[0]


def test_other_protobuf():
    require("tensorflow")  # Which brings protobuf.
    assert job(EXAMPLES / "other_protobuf.py").stdout == "100 durations, 5000 seconds in all\n"


def test_ddp_resumes_with_another_number_of_ranks(tmp_path):
    script = EXAMPLES / "ddp_resume.py"
    assert "trained on 960 records" in job(script, tmp_path, "--stop-after", 30, ranks=2).stdout
    assert f"trained on {2 * 2400 - 960} records" in job(script, tmp_path, ranks=3).stdout


def test_lightning_resumes_mid_epoch(tmp_path):
    require("lightning")
    script = EXAMPLES / "with_lightning.py"
    assert "times: [1440, 960, 0]" in job(script, tmp_path, "--stop-after", 30).stdout
    assert "times: [0, 960, 1440]" in job(script, tmp_path).stdout


def test_hugging_face_resumes_mid_epoch(tmp_path):
    require("transformers")
    script = EXAMPLES / "with_hugging_face.py"
    assert "step 25: weights" in job(script, tmp_path, "--stop-after", 25).stdout
    assert f"step {2 * 2400 // 16}: weights" in job(script, tmp_path).stdout


def test_accelerate_delivers_each_record_once_both_ways(tmp_path):
    require("accelerate")
    result = job(EXAMPLES / "with_accelerate.py", tmp_path, ranks=2)
    assert result.stdout.count("2400 records, 2400 distinct") == 2
    assert "already sharded" not in result.stderr
