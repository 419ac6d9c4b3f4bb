"""Packs with a length for each key, with max_records, and with only long records cut."""

import random

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import documents, epoch_in_stages, needs_native, tokens_of
from tests.views.test_packed import all_packs, log_normal, segments_of
from tests.views.written import SEQUENCE, written
from torchrecords import _kernels as native
from torchrecords._kernels import filling

SIDES = {"inputs": 64, "targets": 16}


def pairs(path, lengths, **features):
    rows = (
        {"inputs": tokens_of(n, a), "targets": tokens_of(n, b)} for n, (a, b) in enumerate(lengths)
    )
    return written(path, rows, dict.fromkeys(SIDES, SEQUENCE) | features)


def by_segment(pack, side):
    """Each segment's tokens, once its positions are seen to count from 0."""
    segments = {}
    keys = side, f"{side}_segment_ids", f"{side}_positions"
    for token, segment, position in zip(*map(pack.get, keys), strict=True):
        if segment:
            assert position == len(segments.setdefault(segment, []))
            segments[segment].append(token)
    return segments


@pytest.mark.parametrize(("seed", "max_records"), [(0, None), (1, 1), (2, 3), (3, None)])
def test_each_pair_comes_once_with_both_sides_in_one_segment(tmp_path, seed, max_records):
    rng = random.Random(seed)
    lengths = [
        [rng.choice([0, most, rng.randint(1, most // 3)]) for most in (64, 16)] for _ in range(250)
    ]
    packed = pairs(tmp_path / "data", lengths).pack(SIDES, max_records=max_records)
    state = None
    for _ in range(2):
        packs, state = epoch_in_stages(packed, [(2, 3, 4), (3, 5, None)], state, shuffle=True)
        found = []
        for pack in packs:
            inputs, targets = by_segment(pack, "inputs"), by_segment(pack, "targets")
            assert (len(pack["inputs"]), len(pack["targets"])) == (64, 16)
            assert 0 < len(inputs | targets) <= (max_records or 80)
            found += [(inputs.get(n, []), targets.get(n, [])) for n in inputs | targets]
        stored = [(tokens_of(n, a), tokens_of(n, b)) for n, (a, b) in enumerate(lengths) if a or b]
        assert (sorted(found), len(packs)) == (sorted(stored), len(packed))


@pytest.mark.parametrize("spread", [(0.25, 0.25), (0.3, 0.1), (0.08, 0.1)])
def test_pairs_fill_nine_tenths_of_the_tighter_side_with_new_companions(tmp_path, spread):
    limits = np.array([64, 16])
    lengths = np.random.default_rng(0).gamma(4, limits * spread / 4, (1500, 2))
    lengths = lengths.round().clip(1, limits).astype(int)
    packed = pairs(tmp_path / "data", lengths).pack(SIDES)
    assert (lengths.sum(0) / limits).max() / len(packed) >= 0.9
    first, second = ({frozenset(p["inputs"]) for p in all_packs(packed, e)} for e in range(2))
    assert len(first & second) < len(first) / 2


def test_each_side_has_its_own_padding_and_dtype_even_where_a_map_leaves_it_empty(tmp_path):
    targets = tr.Feature("int32", (None,), pad=-100)
    dataset = pairs(tmp_path / "data", [(2, 1), (3, 0)], targets=targets)
    (pack,) = dataset.pack({"inputs": 6, "targets": 2})
    assert pack["targets"].dtype == torch.int32
    assert (pack["inputs"].tolist()[-1], pack["targets"].tolist()) == (0, [1, -100])
    assert pack["inputs_segment_ids"].tolist() == [1, 1, 2, 2, 2, 0]
    halves = dataset.map(lambda s: {"a": s["inputs"], "b": (s["targets"] / 2).tolist()})
    assert {pack["b"].dtype for pack in halves.pack({"a": 3, "b": 2})} == {torch.float32}


@pytest.mark.parametrize(("split", "max_records"), [("long", None), ("long", 2), (True, 3)])
def test_only_what_cannot_fit_is_cut(tmp_path, split, max_records):
    length = 16
    lengths = [0, 16, 32, 33, 2000, *np.random.default_rng(0).integers(24, size=200)]
    packed = documents(tmp_path / "data", lengths).pack(
        "tokens", length, split=split, max_records=max_records
    )
    packs, _ = epoch_in_stages(
        packed, [(2, 30, 2), (3, 50, None)], shuffle=True, window_bytes=20_000
    )
    assert max(len(segments_of(pack)) for pack in packs) <= (max_records or 16)
    expected = [
        tokens_of(n, size)[at : at + length]
        for n, size in enumerate(lengths)
        for at in range(0, size, length)
    ]
    assert sorted(run for pack in packs for run in segments_of(pack)) == expected


def test_reading_packs_at_random_fills_each_group_once_in_an_epoch(tmp_path, monkeypatch):
    packed = documents(tmp_path / "data", [3, 5, 7] * 9).pack("tokens", 16, max_records=3)
    first = packed[0]
    monkeypatch.setattr("torchrecords._order.fitting.fill_packs", None)
    assert packed[0]["tokens"].equal(first["tokens"])
    assert sum(int(pack["segment_ids"].max()) for pack in packed) == 27


def test_cutting_only_long_records_leaves_packs_nearly_full(tmp_path):
    lengths = log_normal(2000, 256)
    packed = documents(tmp_path / "data", lengths).pack("tokens", 64, split="long")
    assert sum(lengths) / (64 * len(packed)) >= 0.97


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        (
            {"key": {"inputs": 8, "targets": 2}},
            ValueError,
            r"record 1\b.*'targets' has length 3.*map",
        ),
        ({"key": SIDES, "length": 8}, TypeError, "leave out length"),
        ({"key": "inputs"}, TypeError, "needs a length"),
        ({"key": {}}, TypeError, "key must be"),
        ({"key": {"inputs": 0}}, ValueError, "length of 'inputs'"),
        ({"key": {"inputs": 8, "target": 8}}, ValueError, "no feature 'target'"),
        ({"key": SIDES, "split": "long"}, ValueError, "cannot be cut"),
        ({"key": SIDES, "max_records": 0}, ValueError, "max_records"),
        ({"key": SIDES, "pad": {"labels": 0}}, ValueError, "pad names"),
        ({"key": "inputs", "length": 8, "split": "short"}, ValueError, "split must be"),
        ({"key": ["inputs", "targets"], "length": 8}, tr.FeatureError, "own length in a dict"),
    ],
)
def test_bad_arguments_are_refused_when_the_view_is_made(tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        pairs(tmp_path / "data", [(2, 1), (4, 3)]).pack(**options)


@pytest.mark.parametrize("other", [{"max_records": 3}, {"key": {"inputs": 64, "targets": 17}}])
def test_a_state_of_other_limits_is_refused(tmp_path, other):
    dataset = pairs(tmp_path / "data", [(2, 1)])
    one, two = (
        tr.RecordLoader(tr.IterableRecordDataset(dataset.pack(**{"key": SIDES} | options)))
        for options in ({}, other)
    )
    with pytest.raises(ValueError, match=r"max_records|length"):
        two.load_state_dict(one.state_dict())


@pytest.mark.parametrize(
    ("segments", "boundaries", "longest"),
    [
        ([[1, 1, 2, 0], [1, 1, 1, 1], [1, 0, 0, 0]], [0, 2, 3, 4, 8, 9, 12], 4),
        ([[1, 1], [1, 1]], [0, 2, 4], 2),
        ([1, 2, 2], [0, 1, 3], 2),
        ([[]], [0], 0),
    ],
)
def test_cu_seqlens_has_each_segment_and_each_rows_padding(segments, boundaries, longest):
    found = tr.cu_seqlens(torch.tensor(segments, dtype=torch.int64))
    assert (found[0].dtype, found[0].tolist(), found[1]) == (torch.int32, boundaries, longest)


def test_cu_seqlens_refuses_a_whole_batch():
    with pytest.raises(TypeError, match="segment_ids"):
        tr.cu_seqlens({"segment_ids": torch.ones(2, 2)})


def filled(kernels, sizes, boosts, limits, edges, spreads, least):
    counts, places = np.array(least), np.empty(len(boosts), np.int64)
    kernels.fill_packs(
        np.ravel(sizes), boosts, np.array(limits), np.array(edges), spreads, counts, places
    )
    return counts.tolist(), places.tolist()


@needs_native
@pytest.mark.parametrize("spreads", [False, True])
@pytest.mark.parametrize("limits", [[1], [1 << 22, 3], [64, 16, 4]])
def test_the_kernel_equals_its_twin(spreads, limits):
    rng = np.random.default_rng(0)
    sizes = rng.integers(np.add(limits, 1), size=(1200, len(limits))) // rng.integers(
        1, 4, (1200, 1)
    )
    arguments = (
        sizes,
        rng.integers(512, size=1200),
        limits,
        [0, 0, 50, 100, 1200],
        spreads,
        [0, 50, 3, 9],
    )
    assert filled(native, *arguments) == filled(filling, *arguments)


@needs_native
@pytest.mark.parametrize(
    ("sizes", "edges", "least"),
    [
        ([9, 1], [0, 2], [1]),
        ([-1, 1], [0, 2], [1]),
        ([1, 1], [0, 3], [1]),
        ([1, 1], [0, 2], [3]),
        ([1], [0, 2], [1]),
    ],
)
def test_the_kernel_refuses_what_is_out_of_range(sizes, edges, least):
    with pytest.raises(ValueError, match="does not fit"):
        filled(native, sizes, np.ones(2, np.int64), [8], edges, True, least)
