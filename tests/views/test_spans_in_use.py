"""Spans in a job: columns, images, and streams that shuffle them."""

import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import documents, everything, noise, plain
from tests.views.episodes import CAMERAS, LENGTHS, episode, folder, png, spans_of
from tests.views.written import written
from torchrecords._datasets.base import view_of

EPISODES = [episode(number, length) for number, length in enumerate(LENGTHS)]
OFFSETS = {"observation": [-1, 0], "action": [0, 1, 2]}
COUNT, STEPS, FRAME = 96, 20, 1_200
EPISODE_BYTES = STEPS * FRAME * len(CAMERAS)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return folder(tmp_path_factory.mktemp("robot"), EPISODES)


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    frame = noise(FRAME)
    episodes = [episode(number, STEPS, lambda _: frame) for number in range(COUNT)]
    return folder(tmp_path_factory.mktemp("heavy"), episodes)


def steps_in(batches):
    pairs = (zip(batch["id"].tolist(), batch["step"].tolist(), strict=True) for batch in batches)
    return list(itertools.chain(*pairs))


@pytest.mark.parametrize(("hop", "pad"), [(1, True), (2, False)])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_column_has_the_values_at_the_step_itself(robot, hop, pad, mapped):
    episodes = tr.load_tfds(robot, "train")
    spans = (episodes.map(dict) if mapped else episodes).spans("steps", OFFSETS, hop=hop, pad=pad)
    expected = spans_of(EPISODES, OFFSETS, hop, pad)
    for key, value in {
        "steps/action": lambda sample: sample["steps"]["action"][0],
        "steps/observation/state": lambda sample: sample["steps"]["observation"]["state"][1],
        "id": lambda sample: sample["id"],
        "step": lambda sample: sample["step"],
    }.items():
        assert spans.column(key).tolist() == list(map(value, expected))


def test_a_column_gives_the_mask_and_the_episodes_length(robot):
    spans = tr.load_tfds(robot, "train").spans("steps", OFFSETS, pad=True)
    expected = spans_of(EPISODES, OFFSETS, pad=True)
    assert spans.column("is_pad/action").tolist() == [s["is_pad"]["action"] for s in expected]
    assert spans.column("steps", lengths=True).tolist() == np.repeat(LENGTHS, LENGTHS).tolist()


def test_statistics_count_each_step_once(robot):
    actions = tr.load_tfds(robot, "train").spans("steps", OFFSETS, pad=True).column("steps/action")
    stored = np.array([row for one in EPISODES for row in one["steps"]["action"]], np.float32)
    assert actions.mean(0).tolist() == stored.mean(0).tolist()
    assert np.quantile(actions, 0.99, 0).tolist() == np.quantile(stored, 0.99, 0).tolist()


def test_idle_steps_are_dropped_and_stay_in_their_neighbours_spans(robot):
    spans = tr.load_tfds(robot, "train").spans("steps", OFFSETS, pad=True)
    moving = spans.select(spans.column("steps/action").any(1))
    expected = [s for s in spans_of(EPISODES, OFFSETS, pad=True) if s["step"] % 3 != 2]
    assert plain(everything(moving)) == expected
    assert moving.column("step").tolist() == [sample["step"] for sample in expected]


def test_episodes_with_no_instruction_are_dropped(robot):
    spans = tr.load_tfds(robot, "train").spans("steps", 2)
    told = spans.select(spans.column("steps/instruction", lengths=True) > 0)
    assert plain(everything(told)) == spans_of(EPISODES[:3] + EPISODES[4:], [0, 1])


@pytest.mark.parametrize(
    ("key", "message"),
    [("steps", "is a dict"), ("steps/no", "no feature")],
)
def test_what_makes_no_column_is_refused(robot, key, message):
    with pytest.raises(ValueError, match=message):
        tr.load_tfds(robot, "train").spans("steps", 2).column(key)


@pytest.mark.parametrize("shuffle", [False, True])
def test_images_are_those_of_the_steps(robot, shuffle):
    spans = tr.load_tfds(robot, "train", decode_images=True).spans("steps", OFFSETS, pad=True)
    for batch in tr.IterableRecordDataset(spans, 7, shuffle=shuffle):
        seen = batch["steps"]["observation"]
        assert seen["side"].shape[1:] == (2, 2, 3, 3)
        assert seen["side"][:, :, 0, 0, 0].tolist() == ((seen["state"] + 1) % 256).tolist()


def test_a_frame_that_no_sample_holds_is_never_decoded(tmp_path):
    one = episode(0, 6)
    one["steps"]["observation"]["front"] = [png(0), b"junk"] * 3
    episodes = tr.load_tfds(folder(tmp_path, [episode(1, 0), one]), "train", decode_images=True)
    (batch,) = tr.IterableRecordDataset(episodes.spans("steps", [0, 2], hop=2), 8, shuffle=True)
    assert batch["steps"]["observation"]["front"].shape == (2, 2, 2, 3, 3)
    with pytest.raises(tr.FeatureError, match=r"00001-of-00002: record 0 .*cannot be decoded"):
        episodes.spans("steps", [0, 1])[0]


def test_a_shuffled_batch_mixes_many_episodes_and_an_epoch_has_each_step_once(heavy):
    spans = tr.load_tfds(heavy, "train").spans("steps", OFFSETS, pad=True)
    stream = tr.IterableRecordDataset(spans, 64, shuffle=True, window_bytes=48 * EPISODE_BYTES)
    batches = list(stream)
    assert min(len(batch["id"].unique()) for batch in batches) > 24
    assert sorted(steps_in(batches)) == list(itertools.product(range(COUNT), range(STEPS)))
    for batch in batches:
        state = batch["steps"]["observation"]["state"][:, 1]
        assert state.tolist() == (100 * batch["id"] + batch["step"]).tolist()


def test_a_resume_on_more_ranks_gives_the_steps_that_are_left(heavy):
    spans = tr.load_tfds(heavy, "train").spans("steps", OFFSETS, pad=True)
    options = {"shuffle": True, "remainder": "keep", "window_bytes": 24 * EPISODE_BYTES}

    def loader(rank, ranks):
        stream = tr.IterableRecordDataset(spans, 32, rank=rank, world_size=ranks, **options)
        return tr.RecordLoader(stream)

    before, after = [loader(rank, 2) for rank in range(2)], [loader(rank, 3) for rank in range(3)]
    seen = [step for one in before for step in steps_in(itertools.islice(one, 11))]
    for one in after:
        one.load_state_dict(before[0].state_dict())
        seen += steps_in(one)
    assert sorted(seen) == list(itertools.product(range(COUNT), range(STEPS)))


def test_a_state_of_other_steps_is_refused(robot):
    def loader(offsets):
        spans = tr.load_tfds(robot, "train").spans("steps", offsets)
        return tr.RecordLoader(tr.IterableRecordDataset(spans, 2, shuffle=True))

    assert len(loader([0, 1])) == len(loader([-1, 0]))
    with pytest.raises(ValueError, match="state"):
        loader([0, 1]).load_state_dict(loader([-1, 0]).state_dict())


def test_a_window_that_cannot_mix_warns_with_a_size_that_can(heavy):
    spans = tr.load_tfds(heavy, "train").spans("steps", 2)
    with pytest.warns(UserWarning, match=r"about 3 of the 96 records.*window_bytes=\d+") as caught:
        tr.IterableRecordDataset(spans, 64, shuffle=True, window_bytes=3 * EPISODE_BYTES)
    advised = int(str(caught[0].message).split("window_bytes=")[1].split()[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        stream = tr.IterableRecordDataset(spans, 64, shuffle=True, window_bytes=advised)
        tr.IterableRecordDataset(spans, 64, window_bytes=EPISODE_BYTES)  # It does not shuffle.
    assert len(next(iter(stream))["id"].unique()) >= 16


@pytest.mark.filterwarnings("error")
def test_a_window_that_mixes_does_not_warn_because_most_steps_are_dropped(heavy):
    firsts = tr.load_tfds(heavy, "train").spans("steps", 1).select(slice(None, None, 10))
    stream = tr.IterableRecordDataset(firsts, 64, shuffle=True, window_bytes=48 * EPISODE_BYTES)
    assert len(next(iter(stream))["id"].unique()) >= 16


def test_a_window_holds_only_the_features_asked_for(heavy):
    def held(cameras):
        features = [f"steps/observation/{name}" for name in cameras]
        spans = tr.load_tfds(heavy, "train", features=features).spans("steps", 2)
        tracemalloc.start()
        try:
            next(batches := iter(tr.IterableRecordDataset(spans, 8, shuffle=True, num_threads=0)))
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
            del batches

    assert held(CAMERAS) > COUNT * EPISODE_BYTES
    assert held(CAMERAS[:1]) < 0.45 * COUNT * EPISODE_BYTES


def test_reading_at_random_warns_and_reading_in_order_does_not(heavy):
    spans = tr.load_tfds(heavy, "train").spans("steps", 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        spans.read_batch(range(1_000))
    with pytest.warns(UserWarning, match='at random parses a whole record.*shuffle="window"'):
        spans.read_batch(range(0, len(spans), 3 * STEPS))


@pytest.mark.filterwarnings("ignore:Reading spans")
def test_a_scattered_batch_holds_a_few_episodes_at_a_time(heavy, monkeypatch):
    monkeypatch.setattr("torchrecords._views.walk._REUSED_BYTES_AT_ONCE", 8 * EPISODE_BYTES)
    spans, order = tr.load_tfds(heavy, "train").spans("steps", 1), range(COUNT * STEPS)[::-STEPS]
    tracemalloc.start()
    try:
        batches = [spans.read_batch(order), *DataLoader(spans, batch_sampler=[order])]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert steps_in(batches) == [(number, STEPS - 1) for number in range(COUNT)][::-1] * 2
    assert peak < COUNT * EPISODE_BYTES / 2


def test_the_repr_says_how_many_records_were_too_short(tmp_path):
    dataset = documents(tmp_path / "data", [5, 2, 0, 3])
    assert repr(dataset.spans("tokens", 3)).endswith("4 samples, 2 of 4 records too short)")


@pytest.mark.parametrize("pad", [None, 0])
def test_steps_that_differ_in_shape_between_records_are_cut(tmp_path, pad):
    fields = [np.arange(3 * nodes * 2, dtype="<f4").reshape(3, nodes, 2) for nodes in (2, 4)]
    features = {"velocity": tr.Feature("float32", (3, None, 2), raw=True)}
    meshes = written(tmp_path / "data", ({"velocity": own.tobytes()} for own in fields), features)
    pairs = (meshes if pad is None else meshes.map(dict, pad={"velocity": 0})).spans("velocity", 2)
    expected = [own[step : step + 2] for own in fields for step in range(2)]
    assert [sample["velocity"].tolist() for sample in pairs] == plain(expected)
    if pad is not None:
        expected = [np.pad(own, [(0, 0), (0, 4 - own.shape[1]), (0, 0)]) for own in expected]
    assert plain(next(iter(tr.IterableRecordDataset(pairs, 4)))["velocity"]) == plain(expected)


def test_changing_a_list_in_one_span_leaves_the_others_alone(tmp_path):
    episodes = documents(tmp_path / "data", [5]).map(lambda e: {**e, "task": {"texts": ["a", "b"]}})
    last = episodes.spans("tokens", 2).map(lambda sample: sample["task"]["texts"].pop())
    assert next(iter(tr.IterableRecordDataset(last, 4))) == ["b"] * 4


def test_a_column_of_text_has_each_steps_own(robot):
    spans = tr.load_tfds(robot, "train").spans("steps", {"action": 2}, pad=True)
    expected = [text for one in EPISODES for text in one["steps"]["instruction"]]
    assert spans.column("steps/instruction").tolist() == expected


@pytest.mark.parametrize("step", [1, -3])
def test_a_shuffles_blocks_end_where_large_records_do(heavy, step):
    spans = tr.load_tfds(heavy, "train").spans("steps", 2).select(slice(None, None, step))
    changes = np.flatnonzero(np.diff(spans.column("id"))) + 1
    assert view_of(spans).edges().tolist() == [0, *changes, len(spans)]
