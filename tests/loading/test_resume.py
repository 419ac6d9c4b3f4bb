import json
import shutil
from itertools import islice

import pytest

import torchrecords as tr
from tests.support import documents, ids, numbered, open_numbered, plain, source_of

SIZE = 101


@pytest.fixture
def dataset(tmp_path):
    numbered(tmp_path / "data" / "a", 70)
    numbered(tmp_path / "data" / "b", SIZE - 70, 70, "GZIP")
    return open_numbered(tmp_path / "data")


def loaders(dataset, ranks=1, workers=0, batch_size=4, state=None, loader_options=None, **options):
    options = {"shuffle": True, "window_bytes": 2000, "remainder": "keep", **options}
    made = []
    for rank in range(ranks):
        stream = tr.IterableRecordDataset(
            dataset, batch_size, rank=rank, world_size=ranks, **options
        )
        made.append(tr.RecordLoader(stream, num_workers=workers, **(loader_options or {})))
        if state:
            made[-1].load_state_dict(json.loads(json.dumps(state)))
    return made


def consume(group, steps=None):
    numbers = [number for loader in group for number in ids(islice(loader, steps))]
    states = [loader.state_dict() for loader in group]
    assert all(state == states[0] for state in states)
    return numbers, states[0]


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, "global", "window"])
def test_repeated_resumes_under_new_topologies_deliver_each_record_once(dataset, shuffle):
    seen, state = [], None
    for ranks, workers, batch_size, steps in [
        (2, 2, 4, 3),
        (3, 0, 5, 2),
        (1, 3, None, 7),
        (2, 1, 3, None),
    ]:
        group = loaders(dataset, ranks, workers, batch_size, state, shuffle=shuffle)
        numbers, state = consume(group, steps)
        seen += numbers
    assert sorted(seen) == list(range(SIZE))
    assert [sorted(consume(group)[0]) for _ in range(2)] == [list(range(SIZE))] * 2


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, "global", "window"])
@pytest.mark.parametrize(("workers", "steps"), [(0, range(14)), (2, [0, 5, 13])])
def test_the_same_topology_resumes_into_the_same_batches(dataset, shuffle, workers, steps):
    def loader(state=None):
        return loaders(dataset, 2, workers, state=state, shuffle=shuffle, remainder="pad")[1]

    unbroken = loader()
    expected = plain([*unbroken, *unbroken])
    assert len(expected) == 26
    for taken in steps:
        resumed = loader(consume([loader()], taken)[1])
        rest = [batch for _ in range(resumed.epoch, 2) for batch in resumed]
        assert plain(rest) == expected[taken:]
        assert len(resumed) == 13


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_epochs_advance_by_themselves_and_set_epoch_overrides(dataset, persistent):
    (loader,) = loaders(dataset, workers=1, loader_options={"persistent_workers": persistent})
    (reference,) = loaders(dataset)
    orders = [ids(reference) for _ in range(3)]
    assert len({tuple(order) for order in orders}) == 3
    iter(loader)  # An iteration that yields nothing is no epoch.
    assert (ids(loader), loader.epoch) == (orders[0], 1)
    assert (ids(islice(loader, 2)), loader.epoch) == (orders[1][:8], 1)
    assert ids(loader) == orders[2]
    loader.set_epoch(2)
    assert ids(loaders(dataset, state=loader.state_dict())[0]) == ids(loader) == orders[2]
    loader.load_state_dict(consume(loaders(dataset), 3)[1])
    assert (ids(loader), ids(loader)) == (orders[0][12:], orders[1])


@pytest.mark.parametrize("taken", [3, 26])
def test_naming_the_saved_epoch_keeps_the_resume_and_another_drops_it(dataset, taken):
    seen, state = consume(loaders(dataset), taken)
    (loader,) = loaders(dataset, state=state)
    loader.set_epoch(0)
    assert loader.state_dict() == state
    assert sorted(seen + ids(loader)) == list(range(SIZE))
    loader.load_state_dict(state)
    loader.set_epoch(1)
    assert len(ids(loader)) == SIZE


@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_resuming_reads_no_consumed_record(dataset, shuffle, monkeypatch):
    seen, state = consume(loaders(dataset, 2, shuffle=shuffle), 7)
    read, asked = source_of(dataset).read, []
    monkeypatch.setattr(
        source_of(dataset),
        "read",
        lambda numbers, *rest: asked.extend(numbers) or read(numbers, *rest),
    )
    consume(loaders(dataset, 3, state=state, shuffle=shuffle))
    assert sorted(asked + seen) == list(range(SIZE))


def test_a_state_outlives_a_move_and_a_change_of_storage(dataset, tmp_path):
    seen, state = consume(loaders(dataset), 5)
    shutil.move(tmp_path / "data", tmp_path / "elsewhere")
    moved = open_numbered(tmp_path / "elsewhere", cache_dir=tmp_path / "copies")
    assert sorted(seen + consume(loaders(moved, state=state, window_bytes=99))[0]) == list(
        range(SIZE)
    )


def test_a_state_from_something_else_is_refused_with_both_values(dataset, tmp_path):
    state = consume(loaders(dataset, seed=5), 1)[1]
    other = numbered(tmp_path / "other", SIZE, 1)
    for data, given, options, words in [
        (dataset, state, {"seed": 6}, "seed 5.*seed 6"),
        (dataset, state, {"seed": 5, "shuffle": False}, "'window'.*'none'"),
        (dataset, state | {"version": 3}, {"seed": 5}, "version 3.*Upgrade"),
        (dataset, state | {"order": 1}, {"seed": 5}, "order 1.*Upgrade"),
        (other, state, {"seed": 5}, "other data: its records had files='[0-9a-f]+'"),
        (dataset.select(slice(50)), state, {"seed": 5}, "'records'.*'records > select'"),
        (dataset, {"model": 1}, {}, "not a torchrecords state"),
    ]:
        with pytest.raises(ValueError, match=words):
            loaders(data, state=given, **options)


@pytest.mark.parametrize("wrong", [-1, 1 << 70, 1.5, "1", None, True])
def test_each_number_in_a_state_is_checked(dataset, wrong):
    state = consume(loaders(dataset), 1)[1]
    for name in ("records", "epoch", "position", "block", "lanes", "depth", "step"):
        with pytest.raises(ValueError, match=f"damaged.*{name}"):
            loaders(dataset, state=state | {name: wrong})


def test_a_state_names_the_argument_of_a_view_that_differs(tmp_path):
    stored = documents(tmp_path / "data", [3, 4] * 20)
    state = loaders(stored.pack("tokens", 8).map(dict))[0].state_dict()
    with pytest.raises(ValueError, match=r"its pack had length=8.* has length=9"):
        loaders(stored.pack("tokens", 9), state=state)


@pytest.mark.parametrize("options", [{"in_order": False}, {"batch_size": 2}, {"shuffle": True}])
def test_options_that_would_break_the_count_are_refused(dataset, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        loaders(dataset, loader_options=options)


def test_other_options_reach_the_dataloader(dataset):
    (loader,) = loaders(
        dataset, workers=1, loader_options={"collate_fn": lambda batch: len(batch["id"])}
    )
    assert list(loader) == [4] * 25 + [1]
