"""Every loader and trainer with its default settings, from one run of `table.py`."""

import json
import multiprocessing

import pytest

from tests.support import ROOT, numbered, open_numbered, python, require
from tests.trainers.support import drawn, flat
from tests.trainers.table import ELASTIC, EPOCHS, EVALUATION_RECORDS, ROWS, TRAINING_RECORDS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="it forks"),
]
every_row = pytest.mark.parametrize("row", ROWS, ids=str)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("accelerate", "lightning", "torchdata", "transformers")
    folder = tmp_path_factory.mktemp("table")
    numbered(folder / "training", TRAINING_RECORDS)
    numbered(folder / "evaluation", EVALUATION_RECORDS)
    env = {"HF_HUB_OFFLINE": "1", "USE_TF": "0", "TORCHRECORDS_CACHE": str(folder / "cache")}
    python("-m", "tests.trainers.table", folder, cwd=ROOT, env=env)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    """For a number of ranks and a name, what each rank found."""
    files = {path.stem: json.loads(path.read_text()) for path in folder.glob("?-?.json")}

    def of(ranks, name):
        found = [files[f"{ranks}-{rank}"] for rank in range(ranks)]
        assert all(name in own for own in found), "\n".join(own.get("error", "") for own in found)
        return [own[name] for own in found]

    return of


@pytest.fixture(scope="module")
def epochs(folder):
    return [drawn(open_numbered(folder / "training"), epoch) for epoch in range(EPOCHS)]


@every_row
def test_every_record_arrives_once_in_each_epoch_and_each_epoch_is_new(row, results, epochs):
    ranks = [own["unbroken"] for own in results(row.ranks, str(row))]
    assert {len(batches) for batches in ranks} == {EPOCHS * row.steps}
    orders = [
        flat(flat(batches[epoch * row.steps : (epoch + 1) * row.steps]) for batches in ranks)
        for epoch in range(EPOCHS)
    ]
    assert list(map(sorted, orders)) == epochs
    assert len(set(flat(epochs))) == EPOCHS * TRAINING_RECORDS
    if row.form != "map-style":  # Whose order is the sampler's.
        assert len({tuple(number // 10**6 for number in order) for order in orders}) == EPOCHS


@every_row
def test_a_resume_equals_the_unbroken_run(row, results):
    for own in results(row.ranks, str(row)):
        assert own["resumed"] == own["unbroken"][row.saved_at :]


@every_row
def test_evaluation_counts_each_record_once(row, results):
    counted = flat(own["evaluated"] for own in results(row.ranks, str(row)))
    if row.form == "map-style" and row.trainer in ("DataLoader", "torchdata", "Lightning"):
        counted = counted[:EVALUATION_RECORDS]  # torch's DistributedSampler asks for one twice.
    if "Trainer" not in row.trainer:  # A Trainer's predictions must be in order.
        counted.sort()
    assert counted == list(range(EVALUATION_RECORDS))


@pytest.mark.parametrize("row", ELASTIC, ids=str)
def test_a_resume_on_other_ranks_and_batches_finishes_the_epoch(row, results, epochs):
    before = flat(flat(own["unbroken"][: row.saved_at]) for own in results(2, str(row)))
    after = flat(results(1, "elastic")[0][str(row)])
    assert sorted(before + after[:-TRAINING_RECORDS]) == sorted(flat(epochs[:-1]))
    assert sorted(after[-TRAINING_RECORDS:]) == epochs[-1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bytes", "Prepare RecordLoader"),
        ("lengths", "Prepare RecordLoader"),
        ("batched twice", "batch these whole batches again"),
        ("other steps", "another number of steps"),
    ],
)
def test_what_cannot_be_right_is_refused_on_every_rank(results, name, words):
    assert [words in own.get(name, "") for own in results(2, "refusals")] == [True, True]
