"""torchdata's StatefulDataLoader, beyond its rows in `test_table.py`."""

from itertools import islice

import pytest
from torch.utils.data import Subset

import torchrecords as tr
from tests.support import ids, numbered, require
from tests.trainers.support import drawn, with_draw

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital")


@pytest.fixture
def stateful():
    require("torchdata")
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shuffle", "workers", "batch_size", "outer"),
    [("window", 0, 4, None), ("window", 2, 4, None), ("global", 2, None, 4)],
)
def test_a_stream_resumes_without_replay(stateful, tmp_path, shuffle, workers, batch_size, outer):
    def loader(refused=(), size=batch_size):
        def check(sample):
            assert int(sample["id"]) not in refused
            return sample

        dataset = numbered(tmp_path / "data", 64, transform=check)
        stream = tr.IterableRecordDataset(dataset, size, shuffle=shuffle, window_bytes=1000)
        return stateful(stream, outer, num_workers=workers)

    first = loader()
    first.dataset.set_epoch(3)
    batches = iter(first)
    seen = ids(islice(batches, 5))
    state, rest = first.state_dict(), ids(batches)
    resumed = loader(refused=seen)
    resumed.load_state_dict(state)
    assert ids(resumed) == rest
    assert sorted(seen + rest) == list(range(64))
    if not workers:
        resized = loader(size=8)
        resized.load_state_dict(state)
        with pytest.raises(ValueError, match="RecordLoader"):
            iter(resized)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "persistent_workers": True}])
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_state_from_between_epochs_goes_on_with_the_next(stateful, tmp_path, is_stream, workers):
    dataset = numbered(tmp_path / "data", 8)

    def loader():
        mapped = with_draw(dataset)
        return stateful(tr.IterableRecordDataset(mapped) if is_stream else mapped, 4, **workers)

    first, resumed = loader(), loader()
    ids(first), ids(first)
    resumed.load_state_dict(first.state_dict())
    assert [ids(resumed), ids(resumed)] == [drawn(dataset, 2), drawn(dataset, 3)]


def test_a_wrapper_that_hides_the_epoch_from_a_state_is_refused_until_it_is_named(
    stateful, tmp_path
):
    dataset = numbered(tmp_path / "data", 8)
    first, resumed = (stateful(Subset(with_draw(dataset), range(8)), 2) for _ in range(2))
    ids(first)
    next(iter(first))
    resumed.load_state_dict(state := first.state_dict())
    with pytest.raises(ValueError, match="kept the epoch out of its state"):
        ids(resumed)
    resumed.load_state_dict(state)
    resumed.dataset.dataset.set_epoch(1)
    assert ids(resumed) == drawn(dataset, 1)[2:]
