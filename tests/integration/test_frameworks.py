"""What other training libraries do to a dataset."""

import warnings
from itertools import islice

import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import ids, numbered, require


@pytest.mark.parametrize("shuffle", ["global", "window"])
@pytest.mark.parametrize(
    ("workers", "batch_size", "outer"), [(0, 4, None), (2, 4, None), (2, None, 4)]
)
@pytest.mark.filterwarnings("ignore:.*set_vital")
def test_statefuldataloader_resumes_without_replay(tmp_path, shuffle, workers, batch_size, outer):
    require("torchdata")
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader(refused=(), size=batch_size):
        def check(sample):
            assert int(sample["id"]) not in refused
            return sample

        dataset = numbered(tmp_path / "data", 64, transform=check)
        stream = tr.IterableRecordDataset(dataset, size, shuffle=shuffle, window_bytes=1000)
        return StatefulDataLoader(stream, outer, num_workers=workers)

    first = loader()
    first.dataset.set_epoch(3)
    batches = iter(first)
    seen = ids(islice(batches, 5))
    state, rest = first.state_dict(), ids(batches)
    resumed = loader(refused=seen)
    resumed.load_state_dict(state)
    assert ids(resumed) == rest
    assert sorted(seen + rest) == list(range(64))
    resumed = loader()
    resumed.load_state_dict(state)
    assert [len(ids(resumed)) for _ in range(2)] == [44, 64]
    if not workers:
        resized = loader(size=8)
        resized.load_state_dict(state)
        with pytest.raises(ValueError, match="RecordLoader"):
            iter(resized)


@pytest.mark.parametrize("workers", [0, 1])
def test_being_sharded_again_by_accelerate_is_warned_of(tmp_path, workers):
    require("accelerate")
    from accelerate.data_loader import prepare_data_loader

    dataset = numbered(tmp_path / "data", 16)

    def prepared(ranks):
        stream = tr.IterableRecordDataset(dataset, rank=0, world_size=ranks)
        return prepare_data_loader(
            DataLoader(stream, 2, num_workers=workers), num_processes=2, process_index=0
        )

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This stream")
        assert len(ids(prepared(1))) == 8
        with pytest.raises(UserWarning, match="already sharded"):
            ids(prepared(2))
