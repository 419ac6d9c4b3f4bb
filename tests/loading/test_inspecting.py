"""`trace` and `skip`, and steps that a map leaves empty."""

from itertools import islice

import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.golden.order1 import in_order_1
from tests.support import documents, ids, numbered


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", 49, compression="GZIP")


def loader_of(dataset, batch_size=4, workers=0, **options):
    options = {"shuffle": True, "window_bytes": 2000, **options}
    stream = tr.IterableRecordDataset(dataset, batch_size, **options)
    return tr.RecordLoader(stream, num_workers=workers)


def traced(loader, epoch, step):
    return [place.record for places in loader.trace(epoch, step) for place in places]


@pytest.mark.parametrize("order", [in_order_1, lambda loader: loader])
@pytest.mark.parametrize("shuffle", [False, "global", "window"])
def test_a_trace_has_the_records_of_all_ranks_before_during_and_after(dataset, shuffle, order):
    loaders = [order(loader_of(dataset, shuffle=shuffle, rank=r, world_size=3)) for r in range(3)]
    ahead = [[traced(loaders[1], epoch, step) for step in range(5)] for epoch in range(2)]
    for epoch in range(2):
        for step, batches in enumerate(zip(*loaders, strict=True)):
            assert ids(batches) == ahead[epoch][step] == traced(loaders[2], epoch, step)
    assert traced(loaders[0], 0, 3) == ahead[0][3]
    with pytest.raises(IndexError, match="5 steps"):
        loaders[0].trace(0, 5)


def test_a_trace_of_mixed_packs_names_every_document_in_each(tmp_path):
    parts = [documents(tmp_path / str(n), [3, 5, 2, 7] * 9, 100 * n) for n in range(2)]
    mixed = tr.MixedDataset([part.pack("tokens", 12) for part in parts], [2, 1])
    loader = loader_of(mixed.map(dict), 3)
    for step, batch in enumerate(loader):
        for row, places in zip(batch["tokens"].tolist(), loader.trace(0, step), strict=True):
            first = {str(tmp_path / str(n)): 100 * n for n in range(2)}
            found = {first[path] + record for path, record, _ in places}
            assert found == {token // 10**6 for token in row if token}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_skip_inside_a_loop_leaves_out_just_those_steps(dataset, workers):
    expected = [ids([batch]) for batch in loader_of(dataset)]
    loader, found = loader_of(dataset, workers=workers), []
    for batch in loader:
        found.append(ids([batch]))
        if len(found) == 2:
            loader.skip(3)
            assert loader.state_dict()["position"] == 20
    assert found == expected[:2] + expected[5:]
    assert loader.epoch == 1


@pytest.mark.slow
@pytest.mark.parametrize("steps", [0, 5, 12, 13, 14, 26, 30])
def test_skip_goes_on_into_later_epochs(dataset, steps):
    whole = loader_of(dataset)
    expected = [ids([batch]) for _ in range(3) for batch in whole]
    loader = loader_of(dataset)
    loader.skip(steps)
    assert loader.epoch == steps // 13
    assert [ids([b]) for _ in range(loader.epoch, 3) for b in loader] == expected[steps:]


def test_skip_reads_nothing_and_refuses_a_negative_count(dataset, tmp_path):
    loader = loader_of(dataset)
    (tmp_path / "data").write_bytes(b"")
    loader.skip(1000)
    assert loader.epoch == 1000 // 13
    with pytest.raises(ValueError, match="steps"):
        loader.skip(-1)


def without_8_to_11(sample):
    return None if 8 <= sample["id"] < 12 else sample


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("workers", [0, 2])
def test_one_rank_goes_past_an_empty_batch_and_still_resumes(dataset, workers, batch_size):
    mapped, kept = dataset.map(without_8_to_11), [*range(8), *range(12, 49)]
    loader = loader_of(mapped, batch_size, workers, shuffle=False)
    seen = ids(islice(loader, 10))
    resumed = loader_of(mapped, shuffle=False)
    resumed.load_state_dict(loader.state_dict())
    assert seen + ids(resumed) == kept
    assert sorted(ids(DataLoader(loader.stream, None, num_workers=workers))) == kept


def test_on_several_ranks_an_empty_batch_is_an_error_that_skip_cures(dataset):
    loader = loader_of(dataset.map(without_8_to_11), shuffle=False, rank=0, world_size=2)
    with pytest.raises(ValueError, match=r"(?s)record 8.*loader\.skip\(1\)"):
        list(loader)
    loader.skip(1)
    assert ids(loader)[:4] == [16, 17, 18, 19]
