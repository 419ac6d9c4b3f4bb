"""The image example on two real ranks."""

import re

import pytest
import torch

from tests.jobs import job
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "jpeg_classification.py"
# An epoch has 12 steps, so this is the 8th of the second one, and 3 after a checkpoint.
KILLED_AT_STEP_20 = f"""
import itertools, os, runpy, signal
from torch.optim.optimizer import register_optimizer_step_post_hook

steps = itertools.count(1)

def kill(*_):
    if next(steps) == 20 and os.environ["RANK"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)

register_optimizer_step_post_hook(kill)
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
"""

pytestmark = pytest.mark.slow


def steps_by_epoch(result):
    return {
        int(e): int(steps) for e, steps in re.findall(r"epoch (\d): (\d+) steps", result.stdout)
    }


def weights(folder):
    return torch.load(folder / "checkpoint")["model"]


def test_a_run_killed_in_mid_epoch_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    unbroken, broken, script = tmp_path / "unbroken", tmp_path / "broken", tmp_path / "killed.py"
    script.write_text(KILLED_AT_STEP_20)
    assert steps_by_epoch(job(EXAMPLE, unbroken, ranks=2)) == {0: 12, 1: 12, 2: 12}

    killed = job(script, broken, ranks=2, check=False)
    assert (killed.returncode != 0, steps_by_epoch(killed)) == (True, {0: 12})
    assert steps_by_epoch(job(EXAMPLE, broken, ranks=2)) == {1: 7, 2: 12}
    torch.testing.assert_close(weights(broken), weights(unbroken), rtol=0, atol=0)
