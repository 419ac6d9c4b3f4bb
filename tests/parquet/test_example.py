import re
import runpy

import numpy as np
import pytest

from tests.parquet.files import pq
from tests.support import ROOT


@pytest.mark.slow
def test_the_recommender_learns_and_writes_each_prediction_with_its_id(tmp_path, capsys):
    runpy.run_path(str(ROOT / "examples/recommender.py"))["main"](tmp_path)
    losses = list(map(float, re.findall(r"loss ([\d.]+)", capsys.readouterr().out)))
    assert len(losses) == 3
    assert losses[-1] < losses[0]
    last_day = pq.read_table(tmp_path / "events/day=7").to_pydict()
    predictions = pq.read_table(tmp_path / "predictions.parquet").to_pydict()
    assert predictions["event_id"] == last_day["event_id"]
    assert (np.round(predictions["score"]) == last_day["clicked"]).mean() > 0.7
