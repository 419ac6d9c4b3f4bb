"""`save` when it fails, is killed or is shared among ranks."""

import multiprocessing
import os
import shutil
from itertools import count

import pytest

import torchrecords as tr
from tests.support import documents, everything, ids, numbered, open_documents, plain
from torchrecords import _platform
from torchrecords._writing import ranks

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def source(tmp_path):
    return numbered(tmp_path / "source", 6)


def stamped(source, stamp, failing=None):
    """Its samples say which attempt made them."""

    def apply(sample):
        if int(sample["id"]) == failing:
            raise KeyError(failing)
        return {"id": sample["id"], "stamp": stamp, "list": [stamp] * int(sample["id"])}

    return source.map(apply)


def stamps(dataset):
    assert ids(everything(dataset)) == list(range(6))
    return [int(sample["stamp"]) for sample in everything(dataset)]


def save(dataset, folder, per_shard=2, **options):
    return dataset.save(folder / "part", records_per_shard=per_shard, **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resume": True}, [1, 1, 1, 1, 2, 2]),
        ({}, [2] * 6),
        ({"resume": True, "per_shard": 3}, [2] * 6),
        ({"resume": True, "compression_type": "GZIP"}, [2] * 6),
    ],
)
def test_resume_keeps_the_finished_shards_of_the_same_save(source, tmp_path, options, expected):
    with pytest.raises(KeyError):
        save(stamped(source, 1, failing=5), tmp_path / "to")
    assert not list(tmp_path.glob("to/part*"))
    assert stamps(save(stamped(source, 2), tmp_path / "to", **options)) == expected


def test_resume_after_the_end_writes_only_what_is_no_longer_there(source, tmp_path):
    save(stamped(source, 1), tmp_path / "to")
    assert stamps(save(stamped(source, 2), tmp_path / "to", resume=True)) == [1] * 6
    (tmp_path / "to/part-00001-of-00003").unlink()
    assert stamps(save(stamped(source, 3), tmp_path / "to", resume=True)) == [1, 1, 3, 3, 1, 1]
    other = numbered(tmp_path / "other", 6, start=6)
    assert ids(everything(save(other, tmp_path / "to", resume=True))) == list(range(6, 12))


def draw(sample, rng):
    return {"id": int(rng.integers(10**9))}


CHANGES = {
    "features": lambda path, n: tr.TFRecordDataset(path, {"id": tr.Feature("int64", (1,) * n)}),
    "transform": lambda path, n: open_documents(path, transform=(None, lambda _: {"id": 7})[n]),
    "a map": lambda path, n: (own := open_documents(path), own.map(lambda _: {"id": 7}))[n],
    "seed": lambda path, n: open_documents(path).map(draw, seed=n),
    "pad": lambda path, n: open_documents(path).pack("tokens", 20, pad=n),
    "offsets": lambda path, n: open_documents(path).spans("tokens", [0, n], pad=True),
    "source_key": lambda path, n: tr.MixedDataset([open_documents(path)], [1], source_key="ab"[n]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_resume_starts_again_after_a_change_to_the_samples_values(change, tmp_path):
    documents(tmp_path / "source", [3, 5])
    before, after = (CHANGES[change](tmp_path / "source", n) for n in range(2))
    save(before, tmp_path / "to")
    saved = save(after, tmp_path / "to", resume=True)
    assert plain(everything(saved)) == plain(everything(after)) != plain(everything(before))


def in_forks(*jobs):
    """Their exit codes."""
    forks = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for fork in forks:
        fork.start()
    for fork in forks:
        fork.join(60)
        fork.kill()
    return [fork.exitcode for fork in forks]


@needs_fork
@pytest.mark.slow
@pytest.mark.parametrize("earlier_per_shard", [3, 6])
def test_a_kill_at_any_step_leaves_one_whole_set_or_an_error_and_can_be_resumed(
    source, tmp_path, earlier_per_shard
):
    def killed_at(step):
        steps, replace, remove = count(), _platform.replace_file, _platform.remove_file

        def dying(call):
            def stepped(path, *more):
                if os.path.exists(path) and next(steps) == step:
                    os._exit(9)
                call(path, *more)

            return stepped

        _platform.replace_file, _platform.remove_file = dying(replace), dying(remove)
        save(stamped(source, 2), folder, 3)

    save(stamped(source, 1), tmp_path / "earlier", earlier_per_shard)
    outcomes = set()
    for step in count():
        folder = shutil.copytree(tmp_path / "earlier", tmp_path / str(step))
        if in_forks(lambda step=step: killed_at(step)) == [0]:
            break
        try:
            outcomes.add(tuple(stamps(tr.TFRecordDataset(folder, "auto"))))
        except (FileNotFoundError, ValueError) as error:
            assert "are missing" in str(error) or "two sets" in str(error)
        resumed = save(stamped(source, 2), folder, 3, resume=True)
        assert stamps(resumed) == stamps(tr.TFRecordDataset(folder, "auto"))
        assert stamps(resumed) == [2] * 6 or (step, stamps(resumed)) == (0, [1] * 6)
        assert resumed.column("list", lengths=True).tolist() == list(range(6))
    assert outcomes == {(1,) * 6, (2,) * 6}


def as_rank(rank, world_size, work):
    def job():
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(world_size))
        work(rank)

    return job


def on_ranks(world_size, work):
    return in_forks(*(as_rank(rank, world_size, work) for rank in range(world_size)))


@pytest.mark.slow
@needs_fork
@pytest.mark.parametrize(
    ("world_size", "expected"), [(2, [0, 0, 1, 1, 0, 0]), (4, [0, 0, 1, 1, 2, 2])]
)
def test_each_rank_writes_a_share_and_gets_the_whole(source, tmp_path, world_size, expected):
    def work(rank):
        for more in (0, 10):
            saved = save(stamped(source, rank + more), tmp_path / "to")
            assert stamps(saved) == [stamp + more for stamp in expected]

    assert on_ranks(world_size, work) == [0] * world_size


@pytest.mark.slow
@needs_fork
def test_one_ranks_failure_ends_the_others_and_any_ranks_resume(source, tmp_path):
    def failing(rank):
        with pytest.raises(KeyError if rank == 1 else RuntimeError, match=r"2|Rank 1 failed"):
            save(stamped(source, 1, failing=2), tmp_path / "to")

    def resuming(rank):
        saved = save(stamped(source, 2), tmp_path / "to", resume=True)
        assert stamps(saved) == [1, 1, 2, 2, 1, 1]

    assert on_ranks(3, failing) + on_ranks(2, resuming) == [0] * 5


@needs_fork
def test_ranks_that_save_different_data_are_refused(source, tmp_path):
    def work(rank):
        with pytest.raises((ValueError, RuntimeError), match=r"another dataset|Rank 0 failed"):
            save(source.select(slice(rank, None, 2)), tmp_path / "to")

    assert on_ranks(2, work) == [0, 0]


@pytest.mark.parametrize("rank", "01")
def test_a_rank_that_saves_alone_is_told_so(source, tmp_path, monkeypatch, rank):
    monkeypatch.setenv("RANK", rank)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(ranks, "_MEETING_SECONDS", 0.05)
    with pytest.raises(TimeoutError, match="Call save on every rank"):
        save(source, tmp_path / "to")
