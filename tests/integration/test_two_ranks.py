"""Lightning and Hugging Face's Trainer on two real ranks, from one run of `two_ranks.py`."""

import json

import torchrecords as tr
from tests.integration.trainers import drawn
from tests.support import ROOT, ids, numbered, python, require

RECORDS, BATCH = 32, 4


def test_every_run_gives_each_rank_its_share_in_the_unbroken_order(tmp_path):
    require("accelerate", "lightning", "transformers")
    dataset = numbered(tmp_path / "data", RECORDS)
    job = ["-m", "tests.integration.two_ranks", tmp_path / "data", tmp_path]
    python(*job, cwd=ROOT, env={"HF_HUB_OFFLINE": "1"})
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]

    for rank, runs in enumerate(ranks):
        stream = tr.IterableRecordDataset(dataset, BATCH, shuffle=True, rank=rank, world_size=2)
        loader = tr.RecordLoader(stream)
        assert runs["lightning"] == runs["recipe"] == ids(loader) + ids(loader) + ids(loader)
        for name, step in [("lightning", 4), ("lightning", 5), ("recipe", 5), ("trainer map", 5)]:
            assert runs[f"{name} from {step}"] == runs[name][step * BATCH :], (name, step)

    for stage in ("validate", "test", "predict"):
        assert sorted(ranks[0][stage] + ranks[1][stage]) == list(range(RECORDS)), stage

    for name in ("lightning map", "trainer map"):
        for epoch in range(3):
            share = slice(epoch * RECORDS // 2, (epoch + 1) * RECORDS // 2)
            both = ranks[0][name][share] + ranks[1][name][share]
            assert sorted(both) == drawn(dataset, epoch), (name, epoch)
