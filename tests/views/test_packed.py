import json
import random
from itertools import combinations

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import (
    documents,
    epoch_in_stages,
    example,
    open_documents,
    plain,
    tokens_of,
    unbatched,
    write,
)


def all_packs(packed, epoch=0):
    packed.set_epoch(epoch)
    return unbatched(plain(packed.read_batch(range(len(packed)))))


def segments_of(pack, pad=0):
    """The runs of tokens in a pack, once its segment ids and positions are seen to be right."""
    segments, rows = (
        [],
        list(zip(pack["tokens"], pack["segment_ids"], pack["positions"], strict=True)),
    )
    while rows and rows[-1] == (pad, 0, 0):
        rows.pop()
    for token, segment, position in rows:
        if position == 0:
            segments.append([])
        assert (segment, position) == (len(segments), len(segments[-1]))
        segments[-1].append(token)
    assert all(run == list(range(run[0], run[0] + len(run))) for run in segments)
    return segments


def log_normal(count, longest):
    lengths = np.random.default_rng(0).lognormal(5.6, 1, count) * longest / 2048
    return lengths.clip(1, longest).astype(int).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_every_token_comes_once_in_each_epoch_through_chains_of_resumes(tmp_path, split, seed):
    rng = random.Random(seed)
    length = rng.choice([1, 7, 32])
    longest = length * rng.choice([1, 3, 20]) if split else length
    lengths = [
        rng.choice([0, longest, *[rng.randint(1, longest)] * 6])
        for _ in range(5000 // longest // 8)
    ]
    dataset = documents(tmp_path / "data", lengths, compression=rng.choice([None, "GZIP"]))
    packed, records = (
        dataset.pack("tokens", length, split=split),
        list(map(tokens_of, range(len(lengths)), lengths)),
    )
    options = {
        "shuffle": rng.choice([False, True, "global"]),
        "window_bytes": rng.choice([3000, None]),
    }
    state = None
    for _ in range(2):
        stages = [
            (rng.randint(1, 3), rng.randint(1, 3), rng.randint(0, len(packed) // 30))
            for _ in range(3)
        ]
        packs, state = epoch_in_stages(
            packed, [*stages, (rng.randint(1, 4), 5, None)], state, **options
        )
        assert {len(values) for pack in packs for values in pack.values()} == {length}
        segments = sorted(segment for pack in packs for segment in segments_of(pack))
        assert [t for segment in segments for t in segment] == [t for r in records for t in r]
        assert split or segments == [record for record in records if record]
        assert len(packs) == len(packed)


@pytest.mark.parametrize(("split", "fill"), [(False, 0.97), (True, 0.985)])
def test_packs_are_nearly_full(tmp_path, split, fill):
    lengths = log_normal(4000, 256)
    packed = documents(tmp_path / "data", lengths).pack("tokens", 256, split=split)
    assert fill <= sum(lengths) / (256 * len(packed)) <= 1


@pytest.mark.parametrize("split", [False, True])
def test_records_get_other_companions_in_each_epoch(tmp_path, split):
    packed = documents(tmp_path / "data", log_normal(1000, 256)).pack("tokens", 256, split=split)

    def pairs(epoch):
        packs = [{run[0] // 10**6 for run in segments_of(p)} for p in all_packs(packed, epoch)]
        return {pair for records in packs for pair in combinations(sorted(records), 2)}

    assert len(pairs(0) & pairs(1)) < len(pairs(0)) / 2
    assert pairs(1) == pairs(1)


def test_several_features_are_packed_alike_each_with_its_own_padding(tmp_path):
    records = [example(id=n, a=[n] * n, mask=[1] * n, xy=[0.5 * n] * 2 * n) for n in (1, 2, 4)]
    features = {
        "id": tr.Feature("int64"),
        "a": tr.Feature(torch.int32, (None,)),
        "mask": tr.Feature(torch.bool, (None,)),
        "xy": tr.Feature(torch.bfloat16, (None, 2)),
    }
    dataset = tr.TFRecordDataset(write(tmp_path / "data", records), features)
    (pack,) = dataset.pack(["a", "mask", "xy"], 8, pad={"a": -100})
    assert list(pack) == ["a", "mask", "xy", "segment_ids", "positions", "position_ids"]
    assert [pack[key].dtype for key in ("a", "mask", "xy")] == [
        torch.int32,
        torch.bool,
        torch.bfloat16,
    ]
    assert pack["a"].tolist() == [1, 2, 2, 4, 4, 4, 4, -100]
    assert pack["mask"].tolist() == [True] * 7 + [False]
    assert pack["xy"].tolist() == [[max(0, n) / 2] * 2 for n in pack["a"].tolist()]


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("convert", [list, np.array, torch.tensor])
def test_text_that_a_map_tokenises_is_packed(tmp_path, split, convert):
    lengths = [3, 0, 9, 1, 5] * 20
    texts = [" ".join(map(str, tokens_of(n, size))).encode() for n, size in enumerate(lengths)]
    dataset = tr.TFRecordDataset(write(tmp_path / "data", texts))
    tokenised = dataset.map(
        lambda text: {"tokens": convert(list(map(int, text.split()))), "text": text}
    )
    packs, _ = epoch_in_stages(
        tokenised.pack("tokens", 10, split=split), [(2, 3, None)], shuffle=True
    )
    tokens = [token for pack in packs for run in segments_of(pack) for token in run]
    assert sorted(tokens) == [int(word) for text in texts for word in text.split()]
    assert {type(token) for token in tokens} == {int}


def test_a_record_too_long_is_named_with_both_remedies(tmp_path):
    dataset = documents(tmp_path / "data", [1, 2, 9, 3])
    with pytest.raises(ValueError, match=r"data: record 2\b.*length 9.*split=True.*select"):
        dataset.pack("tokens", 8)
    assert len(dataset.select(dataset.column("tokens", lengths=True) <= 8).pack("tokens", 8)) == 1


def test_one_record_longer_than_everything_else_is_split(tmp_path):
    packed = documents(tmp_path / "data", [2, 100_000, 3]).pack("tokens", 64, split=True)
    batches = tr.IterableRecordDataset(packed, 100, shuffle=True)
    tokens = torch.cat([batch["tokens"][batch["segment_ids"] > 0] for batch in batches])
    assert sorted(tokens.tolist()) == tokens_of(0, 2) + tokens_of(1, 100_000) + tokens_of(2, 3)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_tokens_make_no_packs(tmp_path, split, lengths):
    packed = documents(tmp_path / "data", lengths).pack("tokens", 8, split=split)
    assert (len(packed), list(tr.IterableRecordDataset(packed, 2, shuffle=True))) == (0, [])


def test_fewer_packs_than_ranks_still_give_equal_steps(tmp_path):
    packed = documents(tmp_path / "data", [2, 3]).pack("tokens", 8)
    assert epoch_in_stages(packed, [(4, 2, None)], shuffle=True)[0] == all_packs(packed)


def test_features_of_unequal_length_name_the_record(tmp_path):
    records = [example(a=[1], b=[1]), example(a=[1, 2], b=[1])]
    features = dict.fromkeys("ab", tr.Feature("int64", (None,)))
    dataset = tr.TFRecordDataset(write(tmp_path / "data", records), features)
    with pytest.raises(tr.FeatureError, match=r"record 1\b.*'b' has length 1, and 'a' has 2"):
        dataset.pack(["a", "b"], 8)[0]


def test_a_map_that_changes_its_lengths_is_an_error_and_no_lost_token(tmp_path):
    kept = [3]
    dataset = documents(tmp_path / "data", [4, 4]).map(lambda s: {"tokens": s["tokens"][: kept[0]]})
    packed, kept[0] = dataset.pack("tokens", 8), 4
    with pytest.raises(tr.StaleIndexError, match=r"length 4, and had 3.*same result each time"):
        packed[0]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: d.pack("token", 8), ValueError, "'token'.*tokens"),
        (lambda d: d.pack(["tokens", "label"], 8), ValueError, "'label'.*'id'"),
        (lambda d: d.pack("id", 8), ValueError, "'id'"),
        (lambda d: d.pack([], 8), TypeError, "key must be"),
        (lambda d: d.pack("tokens", 0), ValueError, "length"),
        (lambda d: d.pack("tokens", 1 << 40), ValueError, "the limit is"),
        (lambda d: d.pack("tokens", 8, pad={"id": 0}), ValueError, "pad names"),
        (lambda d: d.pack("tokens", 8, pad=0.5), ValueError, "pad for 'tokens'"),
        (lambda d: d.map(max, seed=0).pack("tokens", 8), ValueError, "Call pack first"),
        (lambda d: d.pack("tokens", 8).pack("tokens", 16), ValueError, "cannot come after pack"),
        (lambda d: tr.MixedDataset([d], [1]).pack("tokens", 8), ValueError, "Call pack first"),
        (lambda d: d.pack("tokens", 8).column("tokens"), ValueError, "before pack"),
    ],
)
def test_what_cannot_be_packed_is_refused_at_once(tmp_path, call, error, words):
    with pytest.raises(error, match=words):
        call(documents(tmp_path / "data", [1, 2]))


def test_a_transform_beneath_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"transform=.*pack first"):
        documents(tmp_path / "data", [1, 2], transform=dict).pack("tokens", 8)


@pytest.mark.parametrize(
    "other",
    [
        lambda d: d.pack("tokens", 9),
        lambda d: d.pack("tokens", 8, split=True),
        lambda d: d.bucket("tokens", 8),
        lambda d: d.map(lambda s: {"tokens": s["tokens"][:7]}).pack("tokens", 8),
    ],
)
def test_a_state_from_other_lengths_or_settings_says_what_to_check(tmp_path, other):
    dataset = documents(tmp_path / "data", [8, 8, 8])
    state = tr.RecordLoader(tr.IterableRecordDataset(dataset.pack("tokens", 8))).state_dict()
    loader = tr.RecordLoader(tr.IterableRecordDataset(other(dataset)))
    with pytest.raises(ValueError, match=r"(?s)other data.*pack"):
        loader.load_state_dict(json.loads(json.dumps(state)))


def test_a_state_holds_for_the_same_lengths_wherever_they_are_and_however_they_are_measured(
    tmp_path,
):
    lengths = log_normal(100, 32)
    packed = documents(tmp_path / "data", lengths).pack("tokens", 32)
    seen, state = epoch_in_stages(packed, [(1, 2, 3)], shuffle=True)
    documents(tmp_path / "copy", lengths)
    again = open_documents(tmp_path / "copy").map(dict).pack("tokens", 32)
    rest, _ = epoch_in_stages(again, [(1, 2, None)], state, shuffle=True)
    assert sorted(map(str, seen + rest)) == sorted(map(str, all_packs(packed)))
