"""What spans holds, and what it refuses."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import everything, example, plain, write
from tests.views.episodes import LENGTHS, as_batch, episode, folder, spans_of, steps_with

EPISODES = [episode(number, length) for number, length in enumerate(LENGTHS)]
SERIES = {"a": tr.Feature("int64", (None,)), "b": tr.Feature("float32", (None, 2))}


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return folder(tmp_path_factory.mktemp("robot"), EPISODES)


@pytest.fixture
def episodes(robot):
    return tr.load_tfds(robot, "train")


def series(path, lengths, **features):
    """Record n has the values 1000 n, 1000 n + 1... under "a", and pairs of them under "b"."""
    rows = [list(range(1000 * n, 1000 * n + length)) for n, length in enumerate(lengths)]
    pairs = [[float(value) for value in np.repeat(row, 2)] for row in rows]
    payloads = [example(id=n, a=a, b=pairs[n] or None) for n, a in enumerate(rows)]
    return tr.TFRecordDataset(write(path / "series", payloads), features or SERIES), rows


def assert_holds(dataset, expected):
    """By every way of reading it."""
    assert len(dataset) == len(expected)
    assert plain(everything(dataset)) == expected
    order = np.random.default_rng(0).integers(len(expected), size=len(expected)).tolist()
    if order:
        batch = as_batch([expected[number] for number in order])
        assert plain(dataset[order[0]]) == expected[order[0]]
        assert plain(dataset.read_batch(order)) == batch
        assert plain(list(DataLoader(dataset, batch_sampler=[order]))) == [batch]
    batches = [as_batch(expected[at : at + 5]) for at in range(0, len(expected), 5)]
    assert plain(list(tr.IterableRecordDataset(dataset, 5))) == batches


@pytest.mark.slow
@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("hop", [1, 3])
@pytest.mark.parametrize(
    "offsets",
    [
        [0],
        [-1, 0, 1],
        [2, 4],
        [-3, -2],
        [1, -2, 1],
        list(range(20)),
        {},
        {"observation": [-1, 0], "action": [0, 1, 2, 3]},
        {"observation/front": [-2, 0], "observation": [1], "instruction": [0, 1]},
    ],
    ids=str,
)
def test_steps_are_those_of_the_definition(episodes, offsets, hop, pad):
    spans = episodes.spans("steps", offsets, hop=hop, pad=pad)
    assert_holds(spans, spans_of(EPISODES, offsets, hop, pad))


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (3, [0, 1, 2]),
        (np.int32(2), [0, 1]),
        (range(-2, 1), [-2, -1, 0]),
        (range(-4, 5, 4), [-4, 0, 4]),
        (range(2, -1, -1), [2, 1, 0]),
        ((0, 2), [0, 2]),
        (np.array([-1, 1], np.int8), [-1, 1]),
        (torch.arange(2), [0, 1]),
        ({"action": 2, "observation": range(-1, 1)}, {"action": [0, 1], "observation": [-1, 0]}),
    ],
    ids=repr,
)
def test_offsets_may_be_spelt_in_any_usual_way(episodes, given, meant, pad):
    spans = episodes.spans("steps", given, pad=pad)
    assert plain(everything(spans)) == spans_of(EPISODES, meant, pad=pad)


def test_offsets_may_be_named_by_their_whole_path(episodes):
    spans = episodes.spans("steps", {"steps/action": 2})
    assert plain(everything(spans)) == spans_of(EPISODES, {"action": [0, 1]})


@pytest.mark.parametrize("seed", range(8))
def test_a_long_feature_is_cut_as_numpy_would(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dataset, rows = series(tmp_path, rng.integers(30, size=150) * (rng.random(150) < seed / 7))
    first, hop, pad = int(rng.integers(-6, 3)), int(rng.integers(1, 9)), bool(seed % 2)
    offsets = range(first, first + int(rng.integers(1, 12)))
    expected = [
        {"a": [row[n] for n in held], "b": [[row[n]] * 2 for n in held], "step": step}
        | ({"is_pad": mask} if pad else {})
        for row in rows
        for step, held, mask in steps_with(len(row), offsets, hop, pad)
    ]
    assert_holds(dataset.spans(["a", "b"], offsets, hop=hop, pad=pad), expected)


def test_a_list_of_features_takes_offsets_by_name(tmp_path):
    spans = series(tmp_path, [0, 3])[0].spans(["a", "b"], {"a": [-1, 0]}, pad=True)
    assert plain(spans.read_batch(range(3))) == {
        "a": [[1000, 1000], [1000, 1001], [1001, 1002]],
        "b": [[1000, 1000], [1001, 1001], [1002, 1002]],
        "step": [0, 1, 2],
        "is_pad": {"a": [[True, False], [False, False], [False, False]]},
    }


def test_a_sequence_outside_the_key_repeats_whole(tmp_path):
    batch = series(tmp_path, [2, 3])[0].spans("b", 2).read_batch(range(3))
    assert plain(batch["a"]) == [[0, 1], [1000, 1001, 1002], [1000, 1001, 1002]]
    assert batch["b"].shape == (3, 2, 2)


def test_types_are_kept_and_the_added_keys_have_their_own(episodes):
    batch = episodes.spans("steps", {"action": 4}, pad=True).read_batch([0, 1])
    assert (batch["steps"]["action"].dtype, batch["step"].dtype) == (torch.float32, torch.int64)
    assert batch["is_pad"]["action"].dtype == torch.bool


def test_a_feature_of_fixed_length_is_cut_too(tmp_path):
    dataset, _ = series(tmp_path, [3, 3], a=tr.Feature("int64", (3,)))
    found = dataset.spans("a", 2).read_batch(range(4))["a"]
    assert found.tolist() == [[0, 1], [1, 2], [1000, 1001], [1001, 1002]]


def test_raw_audio_is_cut_by_its_samples(tmp_path):
    sound = np.arange(50_000).astype("<i2")
    path = write(tmp_path / "a", [example(pcm=sound.tobytes())])
    clips = tr.TFRecordDataset(path, {"pcm": tr.Feature("int16", (None,), raw=True)})
    found = clips.spans("pcm", 16_000, hop=8_000).read_batch(range(5))["pcm"]
    assert (found.numpy() == np.lib.stride_tricks.sliding_window_view(sound, 16_000)[::8_000]).all()


@pytest.mark.parametrize(
    ("pad", "expected"),
    [(None, [[[1], []], [[], [2, 3]]]), (9, [[[1, 9], [9, 9]], [[9, 9], [2, 3]]])],
)
def test_steps_that_differ_in_length_batch_as_declared(tmp_path, pad, expected):
    path = write(tmp_path / "a", [example({"words": [[1], [], [2, 3]]})])
    words = {"words": tr.Feature("int64", (None,), pad=pad)}
    spans = tr.TFRecordDataset(path, sequence_features=words).spans("words", 2)
    assert plain(spans.read_batch([0, 1])["words"]) == expected
    assert plain(next(iter(DataLoader(spans, 2)))["words"]) == expected


def test_what_a_map_returns_is_cut_and_what_it_leaves_out_has_no_steps(episodes):
    def relative(one):
        return None if one["id"] == 3 else {"state": one["steps"]["observation"]["state"] % 100}

    spans = episodes.map(relative).spans("state", [1])
    steps = [step for length in [5, 2, 3, 12] for step in range(length - 1)]
    assert_holds(spans, [{"state": [step + 1], "step": step} for step in steps])
    assert spans.__getitems__([]) == []


def test_episodes_may_be_chosen_and_joined_first(episodes):
    spans = tr.concat([episodes.select([7, 1, 0]), episodes.select([7])]).spans("steps", 2)
    assert_holds(spans, spans_of([EPISODES[n] for n in (7, 1, 0, 7)], [0, 1]))


@pytest.mark.parametrize("lengths", [[], [0], [0, 0], [1, 2]], ids=str)
def test_records_that_are_too_short_give_an_empty_dataset(tmp_path, lengths):
    spans = series(tmp_path, lengths)[0].spans("a", 3)
    assert_holds(spans, [])
    assert spans.column("a").shape == (0,)
    assert list(tr.IterableRecordDataset(spans, 2, shuffle=True)) == []


def test_spans_are_cut_again_by_the_length_that_they_have(tmp_path):
    dataset, _ = series(tmp_path, [8], a=SERIES["a"])
    outer = dataset.spans("a", 4, hop=4).map(lambda span: {"a": span["a"]})
    assert outer.spans("a", 3).read_batch(range(4))["a"][:, 0].tolist() == [0, 1, 4, 5]


def test_spans_are_packed_by_the_length_that_they_have(tmp_path):
    packs = series(tmp_path, [8])[0].spans("a", 4, hop=4).pack("a", 8)
    assert sorted(packs[0]["a"].tolist()) == list(range(8))
    assert packs[0]["segment_ids"].tolist() == [1] * 4 + [2] * 4


def test_a_sample_is_located_at_its_episode(episodes):
    spans = episodes.spans("steps", 3)
    places = [episodes.locate(sample["id"]) for sample in spans_of(EPISODES, [0, 1, 2])]
    assert [spans.locate(number) for number in range(len(spans))] == places


def test_a_pickle_is_small_and_reads_the_same(tmp_path):
    spans = series(tmp_path, [20] * 5_000)[0].spans("a", 4)
    assert len(pickled := pickle.dumps(spans)) < 5_000
    assert plain(pickle.loads(pickled)[-1]) == plain(spans[-1])


def test_a_sample_is_a_copy(episodes):
    stream = tr.IterableRecordDataset(episodes.spans("steps", 2), 1)
    found = []
    for batch in stream:
        found += batch["steps"]["action"].tolist()
        batch["steps"]["action"].fill_(-1)
    assert found == [sample["steps"]["action"] for sample in spans_of(EPISODES, [0, 1])]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"offsets": 0}, ValueError, "offsets must be at least 1"),
        ({"offsets": []}, ValueError, "offsets takes 1 to"),
        ({"offsets": range(3, 0)}, ValueError, "offsets takes 1 to"),
        ({"offsets": 10**9}, ValueError, "offsets takes 1 to"),
        ({"offsets": 10**30}, ValueError, "offsets takes 1 to"),
        ({"offsets": [0, -(10**30)]}, ValueError, "An offset is .*; the limit is"),
        ({"offsets": 1.5}, TypeError, "offsets must be"),
        ({"offsets": [0.0, 0.1]}, TypeError, "offsets must be"),
        ({"offsets": [True, False]}, TypeError, "offsets must be"),
        ({"offsets": [[0], [1, 2]]}, TypeError, "offsets must be"),
        ({"offsets": {0, 1}}, TypeError, "offsets must be"),
        ({"offsets": None}, TypeError, "offsets must be"),
        ({"offsets": {"observation": {"state": 2}}}, TypeError, "'observation/state'"),
        ({"offsets": {1: 2}}, TypeError, "offsets"),
        ({"offsets": {"actions": 2}}, ValueError, "'actions', which is none of .*steps/action"),
        ({"offsets": {"id": 2}}, ValueError, "'id', which is none of"),
        ({"offsets": {"action": 2, "steps/action": 3}}, ValueError, "twice"),
        ({"hop": 0}, ValueError, "hop must be at least 1"),
        ({"hop": 10**30}, ValueError, "hop is .*; the limit is"),
        ({"hop": 0.5}, TypeError, "hop must be an integer"),
        ({"pad": 0}, TypeError, "pad must be True or False"),
        ({"pad": "edge"}, TypeError, "pad must be True or False"),
        ({"key": "step"}, ValueError, "no feature 'step'.*steps/action"),
        ({"key": ["steps", "nothing"]}, ValueError, "no feature 'nothing'"),
        ({"key": "id"}, ValueError, "'id' is one value"),
        ({"key": []}, TypeError, "key must be"),
    ],
    ids=lambda value: repr(value)[:40] if isinstance(value, dict) else "",
)
def test_bad_arguments_are_refused_when_the_view_is_made(episodes, arguments, error, message):
    with pytest.raises(error, match=message):
        episodes.spans(**{"key": "steps", "offsets": 2, **arguments})


@pytest.mark.parametrize("name", ["step", "is_pad"])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_feature_is_never_overwritten_by_an_added_key(tmp_path, name, mapped):
    dataset, _ = series(tmp_path, [3], a=SERIES["a"], **{name: tr.Feature("int64", key="id")})
    with pytest.raises(ValueError, match=f"spans adds the key '{name}'"):
        (dataset.map(dict) if mapped else dataset).spans("a", 2, pad=True)


def test_it_cannot_follow_what_varies(robot, episodes):
    with pytest.raises(ValueError, match="Call spans first, and then a seeded map"):
        episodes.map(lambda one, rng: one, seed=0).spans("steps", 2)
    with pytest.raises(ValueError, match="cannot come after transform="):
        tr.load_tfds(robot, "train", transform=dict).spans("steps", 2)


def test_features_of_unequal_length_are_an_error_that_names_the_record(tmp_path):
    payloads = [example(a=[1, 2], b=[0.0] * size) for size in (4, 6, 4, 4, 4)]
    spans = tr.TFRecordDataset(write(tmp_path / "uneven", payloads), SERIES).spans(["a", "b"], 1)
    with pytest.raises(
        tr.FeatureError, match=r"uneven: record 1 .*'b' has length 3, and 'a' has 2"
    ):
        spans.read_batch([0, 2])
