"""The two examples that train from a mixture, on real ranks."""

import json
import re
import runpy

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.jobs import job
from tests.support import ROOT, example, write

CLONING, LANGUAGE = (
    ROOT / f"examples/{name}.py" for name in ("behaviour_cloning", "language_model")
)

pytestmark = pytest.mark.slow


def run(ranks, *arguments):
    """The losses that it prints, and how many samples it drew from each source."""
    result = job(*arguments, ranks=ranks)
    assert "UserWarning" not in result.stderr
    losses = list(map(float, re.findall(r"loss ([\d.]+)", result.stdout)))
    return losses, np.array(json.loads(re.search(r"from each \w+: (.*)", result.stdout)[1]))


def test_behaviour_cloning_learns_and_resumes_mid_epoch(tmp_path):
    early, before = run(2, CLONING, tmp_path, "--stop-after", 30)
    late, after = run(2, CLONING, tmp_path)
    assert before.sum() == 30 * 2 * 32
    assert (before + after).tolist() == [3 * 960, 3 * 320]
    assert late[-1] < early[0] / 2 < 1  # Millimetres that were not normalised would dwarf 1.


def test_the_language_model_has_the_same_losses_through_2_1_and_3_ranks(tmp_path):
    (tmp_path / "unbroken").mkdir()
    phase = "--phase", 2, 1, 1
    expected, drawn = run(1, LANGUAGE, tmp_path / "unbroken", "--steps", 60, *phase)
    losses, _ = run(2, LANGUAGE, tmp_path, "--steps", 10)
    losses += run(1, LANGUAGE, tmp_path, "--steps", 30)[0]
    losses += run(3, LANGUAGE, tmp_path, "--steps", 60, *phase)[0]
    np.testing.assert_allclose(losses, expected, atol=2e-3)  # Sums are rounded in another order.
    assert drawn.tolist() == [720 + 240, 240 + 240]  # Two epochs at 3:1, and one at 1:1.
    assert expected[-1] < expected[0] / 2


def test_the_language_model_reads_a_packed_document_as_it_would_alone(tmp_path):
    model = runpy.run_path(str(LANGUAGE))["Transformer"]()
    path = write(tmp_path / "a", [example(tokens=list(range(n, 2 * n))) for n in (3, 4, 5)])
    documents = tr.TFRecordDataset(path, {"tokens": tr.Feature("int64", (None,))})
    pack = documents.pack("tokens", 16).read_batch([0])
    together = model(pack)
    for segment in (1, 2, 3):
        own = pack["segment_ids"] == segment
        alone = model({key: values[own][None] for key, values in pack.items()})
        torch.testing.assert_close(together[own], alone[0], rtol=1e-4, atol=1e-4)
