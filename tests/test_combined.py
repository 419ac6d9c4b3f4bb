"""Formats, views, mixtures and trainers combined at random, against a model in plain lists.

`COMBINED_SEEDS=1000:3000 pytest tests/test_combined.py` tries other seeds.
"""

import os
import random
from collections import Counter

import pytest

from tests.combined.cases import Case, samples_in
from tests.combined.corpus import Corpus
from tests.combined.runs import EPOCHS, LOADERS, TRAINERS, Run, summary
from tests.http_server import Server
from tests.support import require
from tests.trainers.support import flat

SEEDS = range(*map(int, os.environ.get("COMBINED_SEEDS", "0:28").split(":")))
WAYS = [*TRAINERS, *LOADERS, *LOADERS, LOADERS[0]]  # An odd number, so each meets several formats.

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore:.*set_vital",
        "ignore:.*LeafSpec",
        "ignore:A window of",
        "ignore::UserWarning:lightning",
    ),
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    require("accelerate", "lightning", "pyarrow", "torchdata", "transformers")
    with Server(folder := tmp_path_factory.mktemp("corpus")) as server:
        yield Corpus(folder, server.url)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """The trainers set variables of their own."""
    monkeypatch.setattr(os, "environ", {**os.environ, "HF_HUB_OFFLINE": "1", "USE_TF": "0"})


def epochs_by_index(case):
    """Each epoch's samples. A source has made whole passes, and part of one more."""
    dataset, epochs = case.dataset, []
    for epoch in range(EPOCHS):
        dataset.set_epoch(epoch)
        epochs.append(samples_in(dataset))
        for source, expected in enumerate(case.expected):
            drawn = [sample for sample in flat(epochs) if sample.get("source", 0) == source]
            if case.weights:
                assert abs(len(drawn) - case.weights[source] * len(flat(epochs))) < 2
            passes, rest = divmod(len(drawn), case.sizes[source])
            least, most = (Counter(list(expected.elements()) * n) for n in (passes, passes + 1))
            assert least <= Counter(flat(map(case.pieces, drawn))) <= (most if rest else least)
    draws = [sample["draw"] for sample in flat(epochs) if "draw" in sample]
    assert len(set(draws)) == len(draws)
    return epochs


@pytest.mark.parametrize("seed", SEEDS, ids=lambda n: f"{n}-{WAYS[n % len(WAYS)].__name__}")
def test_every_sample_arrives_once_and_a_resume_changes_nothing(corpus, seed, tmp_path):
    case = Case(corpus, seed, tmp_path)
    run = Run(case, random.Random(f"run {seed}"), tmp_path / "run")
    epochs = epochs_by_index(case)
    unbroken, resumed = WAYS[seed % len(WAYS)](run)
    assert len(unbroken) == EPOCHS * run.steps
    for epoch, samples in enumerate(epochs):
        arrived = flat(unbroken[epoch * run.steps :][: run.steps])
        assert Counter(arrived) == Counter(summary(s["tokens"], s.get("draw")) for s in samples)
    assert resumed == unbroken[run.stop :]
