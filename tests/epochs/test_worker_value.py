import copy
import multiprocessing
import os
import pickle

import pytest
from torch.utils.data import DataLoader, Dataset

from torchrecords._epochs.worker_value import WorkerValue


class Reporter(Dataset):
    """Its one sample is what the worker holds. With `own`, the worker then sets that."""

    def __init__(self, values, own=None):
        self.values, self.own = values, own

    def __len__(self):
        return 1

    def __getitem__(self, index):
        held = [value.get() for value in self.values]
        if self.own is not None:
            self.values[0].set(self.own)
        return held


def persistent(values, method="fork", own=None):
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": method}
    loader = DataLoader(Reporter(values, own), None, **options)

    def held():
        (sample,) = loader
        return sample

    return held


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_thousands_of_values_reach_a_persistent_worker_through_a_few_descriptors(method):
    before = len(os.listdir("/dev/fd"))
    values = [WorkerValue(number) for number in range(3000)]
    held = persistent(values, method)
    assert held() == list(range(3000))
    for value in values:
        value.set(-value.get())
    assert held() == list(range(0, -3000, -1))
    assert len(os.listdir("/dev/fd")) - before < 20


@pytest.mark.slow
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_is_a_value_of_its_own(copied):
    original = WorkerValue(1)
    persistent([original])()
    twin = copied(original)
    held = persistent([original, twin])
    assert held() == [1, 1]
    twin.set(2)
    assert held() == [1, 2]


def test_a_value_may_grow_to_any_size():
    value = WorkerValue(b"")
    held = persistent([value])
    for size in (0, 5000, 5 << 20, 3):
        value.set(bytes(size))
        assert held() == [bytes(size)]


def test_what_a_worker_sets_stays_there_until_its_parent_sets_another():
    value = WorkerValue(1)
    held = persistent([value], own=7)
    assert (held(), value.get()) == ([1], 1)
    assert held() == [7]
    value.set(2)
    assert held() == [2]


def test_a_forked_rank_and_its_workers_do_not_follow_the_launcher():
    value, (here, there) = WorkerValue(1), multiprocessing.Pipe()

    def rank():
        there.recv()
        held = persistent([value])
        first = held()
        value.set(3)
        there.send((first, held()))

    process = multiprocessing.get_context("fork").Process(target=rank)
    process.start()
    value.set(2)
    here.send("go")
    assert (here.recv(), value.get()) == (([1], [3]), 2)
    process.join()
