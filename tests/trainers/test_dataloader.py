"""What torch's DataLoader does to a dataset, and that the dataset leaves it as it is."""

import sys

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, StackDataset, Subset
from torch.utils.data._utils import collate

import torchrecords as tr
from tests.support import example, ids, numbered, plain, write


@pytest.mark.parametrize("workers", [0, 1])
def test_torchs_wrappers_batch_as_the_dataset_does(tmp_path, workers):
    records = [example(tokens=list(range(n + 1)), names=[b"a\0"] * (n + 1)) for n in range(4)]
    features = {"tokens": tr.Feature("int64", (None,), pad=-1), "names": tr.Feature(bytes, (None,))}
    dataset = tr.TFRecordDataset(write(tmp_path / "data", records), features)
    expected = {
        "tokens": [[0, -1, -1, -1], [0, 1, -1, -1], [0, 1, 2, -1], [0, 1, 2, 3]],
        "names": [[b"a\0"] * (n + 1) for n in range(4)],
    }

    def batches(wrapper):
        return plain(list(DataLoader(wrapper, 4, num_workers=workers)))

    assert batches(ConcatDataset([Subset(dataset, [0]), Subset(dataset, [1, 2, 3])])) == [expected]
    assert batches(Subset(dataset, range(4))) == [expected]
    assert batches(StackDataset(dataset, dataset)) == [[expected] * 2]


def test_default_collate_gets_whole_bytes_and_numbers_in_native_order(tmp_path):
    np.arange(4, dtype=">i4").tofile(path := tmp_path / "data")
    (raw,) = DataLoader(tr.FixedLengthRecordDataset(path, 8), 2)
    (numbers,) = DataLoader(tr.FixedLengthRecordDataset(path, 8, dtype=">i4"), 2)
    assert list(raw) == [path.read_bytes()[:8], path.read_bytes()[8:]]
    assert numbers.tolist() == [[0, 1], [2, 3]]


def test_whole_batches_give_workers_a_true_length_and_one_order(tmp_path):
    stream = tr.IterableRecordDataset(numbered(tmp_path / "data", 21), 4, shuffle=True)
    loader = DataLoader(stream, None, num_workers=2)
    assert plain(list(loader)) == plain(list(stream))
    assert len(loader) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "ranks", "workers", "options", "delivered"),
    [
        (100, 1, 3, {}, 100),
        (100, 3, 0, {}, 100),
        (101, 3, 2, {}, 101),
        (97, 3, 0, {}, 99),  # One rank alone would take a last step, so the others repeat a record.
        (95, 3, 0, {"drop_last": True}, 96),
        (101, 3, 0, {"remainder": "drop"}, 96),
        (100, 1, 0, {"remainder": "drop"}, 100),
    ],
)
def test_single_samples_that_the_loader_batches_come_in_equal_steps_and_a_true_length(
    tmp_path, size, ranks, workers, options, delivered
):
    dataset, seen, steps = numbered(tmp_path / "data", size), [], set()
    for rank in range(ranks):
        remainder, drops = options.get("remainder", "even"), options.get("drop_last", False)
        stream = tr.IterableRecordDataset(dataset, remainder=remainder, rank=rank, world_size=ranks)
        loader = DataLoader(stream, 16, num_workers=workers, drop_last=drops)
        batches = list(loader)
        steps |= {len(batches), len(loader)}
        seen += ids(batches)
    assert (len(steps), len(seen), len(set(seen))) == (1, delivered, min(size, delivered))


def whether_torch_is_untouched(_):
    frame = sys._getframe()
    while frame.f_code.co_name != "_worker_loop":
        frame = frame.f_back
    is_own_collation = collate.default_collate_fn_map[torch.Tensor] is collate.collate_tensor_fn
    return is_own_collation, "put" not in vars(frame.f_locals["data_queue"])


def test_nothing_of_torchs_is_replaced_but_in_a_record_loaders_workers(tmp_path):
    stream = tr.IterableRecordDataset(dataset := numbered(tmp_path / "data", 2), 2)
    options = {"num_workers": 1, "collate_fn": whether_torch_is_untouched}
    assert list(DataLoader(dataset, 2, **options)) == [(True, True)]
    assert list(DataLoader(stream, None, **options)) == [(True, True)]
    assert list(tr.RecordLoader(stream, **options)) == [(False, False)]
