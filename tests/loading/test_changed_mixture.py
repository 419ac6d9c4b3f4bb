"""A state of named sources loads after the weights have changed, or sources have come and gone."""

import json
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import torchrecords as tr
from tests.support import ids, numbered

SIZES = {"web": 300, "code": 50, "math": 7, "books": 120}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The thousands of an id say which source it is from. The first is read in blocks."""
    folder = tmp_path_factory.mktemp("sources")
    return {
        name: numbered(folder / name, size, 1000 * number, filler=2000 * (name == "web"))
        for number, (name, size) in enumerate(SIZES.items())
    }


def loader_of(sources, weights, state=None, ranks=(0, 1), mixture=None, **options):
    mixed = tr.MixedDataset({name: sources[name] for name in weights}, weights, **(mixture or {}))
    options = {"shuffle": True, "rank": ranks[0], "world_size": ranks[1], **options}
    loader = tr.RecordLoader(tr.IterableRecordDataset(mixed, 12 // ranks[1], **options))
    if state:
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_through_any_changes_no_record_comes_again_before_its_source_is_used_up(sources, seed):
    rng = random.Random(seed)
    options = {"shuffle": rng.choice([False, "global", "window"]), "remainder": "keep"}
    options |= {"window_bytes": 60_000, "mixture": {"length": rng.choice([None, 100])}}
    counts, state = Counter(), None
    for _ in range(10):
        names = rng.sample(list(SIZES), rng.randint(1, 4))
        weights = {name: rng.choice([0, 1, 1, 5]) for name in names} | {names[0]: 2}
        ranks, steps = rng.choice([1, 2, 3]), rng.randint(1, 9)
        group = [loader_of(sources, weights, state, (n, ranks), **options) for n in range(ranks)]
        counts.update(number for loader in group for number in ids(islice(loader, steps)))
        state = group[0].state_dict()
        for number, (name, size) in enumerate(SIZES.items()):
            own = [counts[1000 * number + record] for record in range(size)]
            assert np.ptp(own) <= 1
            assert sum(own) == state["sources"].get(name, {"draws": 0})["draws"]


@pytest.mark.parametrize("shuffle", [False, "global", "window"])
def test_new_weights_hold_at_once_and_a_later_resume_equals_the_run(sources, shuffle):
    options = {"shuffle": shuffle, "mixture": {"length": 120}, "window_bytes": 60_000}
    before = loader_of(sources, {"web": 1, "code": 1}, **options)
    list(islice(before, 3))
    weights = {"books": 3, "web": 1}
    changed = loader_of(sources, weights, before.state_dict(), **options)
    steps, states = [], []
    for _ in range(2):
        for batch in changed:
            steps.append(ids([batch]))
            states.append(changed.state_dict())
    assert [sum(number >= 3000 for number in step) for step in steps] == [9] * 17
    for taken in (1, 6, 7, 11):
        resumed = loader_of(sources, weights, states[taken - 1], **options)
        epoch, step = divmod(3 + taken, 10)
        assert [p.record for (p,) in resumed.trace(epoch, step)] == [n % 1000 for n in steps[taken]]
        assert [ids([b]) for _ in range(resumed.epoch, 2) for b in resumed] == steps[taken:]
    with pytest.raises(ValueError, match="Load one from before"):
        changed.trace(0, 2)


def test_a_source_that_would_repeat_or_miss_records_is_refused_by_name(sources):
    loader = loader_of(sources, {"web": 1, "code": 1})
    list(islice(loader, 2))
    state, weights = loader.state_dict(), {"web": 1, "code": 1}
    with pytest.raises(ValueError, match=r"source 'code' has other files.*new source"):
        loader_of(sources | {"code": sources["code"].select(slice(9))}, weights, state)
    with pytest.raises(ValueError, match="'code' is now named 'python'"):
        loader_of(sources | {"python": sources["code"]}, {"web": 1, "python": 1}, state)
    with pytest.raises(ValueError, match=r"seed=0.*has 4"):
        loader_of(sources, weights, state, mixture={"seed": 4})
    for wrong in ({"draws": 1 << 62}, {"block": 51}, {"part": [0, 51, 1, 0]}, {"draws": -1}):
        damaged = state | {"sources": {"code": state["sources"]["code"] | wrong}}
        with pytest.raises(ValueError, match="damaged"):
            loader_of(sources, {"code": 1}, damaged)


def test_a_list_of_sources_changes_once_they_are_named_by_their_numbers(sources):
    def loader(datasets, weights):
        return tr.RecordLoader(tr.IterableRecordDataset(tr.MixedDataset(datasets, weights), 10))

    web, books = sources["web"], sources["books"]
    first = loader([web, books], [1, 1])
    seen = ids(islice(first, 4))
    with pytest.raises(ValueError, match=r"weights=.*as a dict"):
        loader([web, books], [3, 1]).load_state_dict(first.state_dict())
    named = loader({"0": web, "1": books}, [3, 1])
    named.load_state_dict(first.state_dict())
    assert len(set(seen + ids(islice(named, 20)))) == 240


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({"web": 1}, "'code' has no weight"),
        ({"web": 1, "cod": 1}, "names 'cod'"),
        ({0: {"web": 1}, 3: {"web": 2}}, "'code' has no weight"),
    ],
)
def test_weights_by_name_must_fit_the_sources(sources, weights, words):
    with pytest.raises(ValueError, match=words):
        tr.MixedDataset({"web": sources["web"], "code": sources["code"]}, weights)


def test_phases_nest_and_may_leave_a_source_out(sources):
    named = {"web": sources["web"], "code": sources["code"]}
    mixed = tr.MixedDataset(named, {0: {"web": 1}, 1: {"web": 1, "code": 3}}, length=40)
    loader = tr.RecordLoader(tr.IterableRecordDataset(mixed, 8, shuffle=True))
    assert [sum(number >= 1000 for number in ids(loader)) for _ in range(2)] == [0, 30]
