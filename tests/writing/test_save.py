import gzip
import pickle
import threading
import time

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.support import documents, everything, framed, ids, numbered, plain, tokens_of, write


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def leftovers(folder):
    kept = ".receipt", ".index", ".column", "plan", "concluded"
    hidden = [path for path in (folder / ".torchrecords").rglob("*") if path.is_file()]
    return [path.name for path in hidden if not path.name.endswith(kept)]


def test_shards_hold_the_samples_in_order_with_indexes_and_lengths(tmp_path, scans, monkeypatch):
    lengths = [3, 0, 7, 1, 4] * 5
    source = documents(tmp_path / "source", lengths)
    scans.clear()
    saved = source.select(slice(None, None, -1)).save(tmp_path / "to/part", records_per_shard=10)
    expected = [{"id": n, "tokens": tokens_of(n, size)} for n, size in enumerate(lengths)][::-1]
    assert visible(tmp_path / "to") == [f"part-0000{n}-of-00003" for n in range(3)]
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(tmp_path / "another machine"))
    reopened = tr.TFRecordDataset(tmp_path / "to", "auto")
    for dataset in (saved, reopened, pickle.loads(pickle.dumps(saved))):
        assert list(map(plain, everything(dataset))) == expected
        assert dataset.column("tokens", lengths=True).tolist() == lengths[::-1]
    assert (scans, list(tmp_path.glob("another machine/*")), leftovers(tmp_path / "to")) == (
        [],
        [],
        [],
    )


VALUES = {
    "int32": lambda n: torch.tensor(n, dtype=torch.int32),
    "bool": lambda n: torch.tensor([n > 1, True]),
    "uint16": lambda n: torch.from_numpy(np.arange(n, dtype=np.uint16)),
    "uint64": lambda n: torch.from_numpy(np.array([2**64 - 1 - n], np.uint64)),
    "float16": lambda n: torch.full((n,), 0.1, dtype=torch.float16),
    "bfloat16": lambda n: torch.full((2,), n / 3, dtype=torch.bfloat16),
    "bfloat16 rows": lambda n: torch.full((n, 2), n / 3, dtype=torch.bfloat16),
    "float64": lambda n: torch.tensor(1e9 + n / 7, dtype=torch.float64),
    "complex": lambda n: torch.tensor([n + 1j]),
    "picture": lambda n: torch.arange(3 * n * (n + 200)).reshape(3, n, n + 200).to(torch.uint8),
    "transposed": lambda n: torch.arange(6.0).reshape(2, 3).T + n,
}


def test_tensors_come_back_with_their_types_shapes_and_nesting(tmp_path):
    def sample(number):
        return {"a/b": "é" * number, "in": {key: make(number) for key, make in VALUES.items()}}

    source = numbered(tmp_path / "source", 4).map(lambda record: sample(int(record["id"])))
    saved = source.save(tmp_path / "saved", records_per_shard=1)
    for number in range(4):
        assert saved[number]["a/b"] == "é" * number
        torch.testing.assert_close(dict(saved[number]["in"]), sample(number)["in"], rtol=0, atol=0)
    assert saved.column("in/int32").tolist() == [0, 1, 2, 3]


def test_python_values_come_back_exactly(tmp_path):
    def sample(record):
        n = int(record["id"])
        return {
            "f": n + 0.1,
            "list": [n] * n,
            "boxes": [[0.1, n]] * n,
            "words": ["a\0"] * n,
            "b": b"\0",
        }

    source = numbered(tmp_path / "source", 3)
    saved = source.map(sample).save(tmp_path / "saved", records_per_shard=1)
    assert list(map(plain, everything(saved))) == list(map(sample, everything(source)))


def test_padding_and_variable_lengths_stay_declared(tmp_path):
    documents(tmp_path / "source", [2, 2, 3])
    padded = tr.TFRecordDataset(
        tmp_path / "source", {"tokens": tr.Feature("int32", (None,), pad=-100)}
    )
    batch = padded.save(tmp_path / "all").read_batch([0, 2])["tokens"]
    assert (batch.dtype, batch[0].tolist()) == (torch.int32, [1, 2, -100])
    alike = documents(tmp_path / "alike", [2, 2]).save(tmp_path / "two")
    assert isinstance(alike.read_batch([0, 1])["tokens"], tr.Ragged)


def test_packs_are_saved_as_they_are_read(tmp_path):
    packs = documents(tmp_path / "source", [3, 5, 2, 7]).pack("tokens", 8)
    everything_in = range(len(packs))
    saved = packs.save(tmp_path / "saved")
    assert plain(saved.read_batch(everything_in)) == plain(packs.read_batch(everything_in))


def test_bytes_are_saved_as_they_are_and_a_name_compresses(tmp_path):
    source = tr.TFRecordDataset(write(tmp_path / "source", [b"a", b"", b"c"]))
    assert everything(source.save(tmp_path / "to.gz")) == [b"a", b"", b"c"]
    stored = (tmp_path / "to.gz-00000-of-00001").read_bytes()
    assert gzip.decompress(stored) == framed(b"a", b"", b"c")


@pytest.mark.parametrize("kept", [[], [1, 8], [0, 1, 2, 3]])
def test_what_a_map_leaves_out_is_not_saved(tmp_path, kept):
    source = numbered(tmp_path / "source", 9).map(lambda s: s if s["id"] in kept else None)
    assert ids(everything(source.save(tmp_path / "saved", records_per_shard=3))) == kept
    assert len(source.select([]).save(tmp_path / "none")) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        ({"x": 1, "y": 1}, "only some samples have the key 'y'"),
        ({"x": None}, "'x' is None"),
        ({"x": 1.5}, "'x' is int64 of shape \\(\\) in one sample and float64"),
        ({"x": [1]}, "in one sample and int64 of shape \\(1,\\)"),
        ({"x": [[1], [2, 3]]}, "unlike shapes"),
        ({"x": ["a", 1]}, "not all numbers"),
        ({"x": 2**70}, "not all numbers"),
        ({"x": 1, 2: 1}, "key 2 is no str"),
        ((1, 2), "is a tuple"),
    ],
)
def test_a_sample_that_cannot_be_saved_is_named_and_the_earlier_set_stays(tmp_path, odd, problem):
    source = numbered(tmp_path / "source", 8)
    source.save(tmp_path / "to/part", records_per_shard=4)
    spoilt = source.map(lambda sample: odd if sample["id"] == 5 else {"x": 1})
    with pytest.raises(ValueError, match=f"source: record 5 .*{problem}.*Mend that in a map"):
        spoilt.save(tmp_path / "to/part", records_per_shard=4)
    assert ids(everything(tr.TFRecordDataset(tmp_path / "to", "auto"))) == list(range(8))


def test_what_cannot_work_is_refused_at_once(tmp_path):
    source = documents(tmp_path / "source", [1, 2])
    with pytest.raises(IsADirectoryError, match="Add the name"):
        source.save(tmp_path)
    with pytest.raises(ValueError, match="Save first, then bucket"):
        source.bucket("tokens", 4).save(tmp_path / "saved")
    with pytest.raises(ValueError, match="records_per_shard must be at least 1"):
        source.save(tmp_path / "saved", records_per_shard=0)
    assert visible(tmp_path) == ["source"]


def test_a_dataset_may_be_saved_over_its_own_shards(tmp_path):
    saved = numbered(tmp_path / "source", 9).save(tmp_path / "to/part", records_per_shard=3)
    again = saved.select(slice(None, None, -1)).save(tmp_path / "to/part", records_per_shard=5)
    assert (ids(everything(again)), len(visible(tmp_path / "to"))) == ([*range(8, -1, -1)], 2)


def test_a_map_runs_once_for_each_sample_on_several_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("torchrecords._platform.usable_cores", lambda: 2)
    both, seen = threading.Barrier(2, timeout=30), []

    def meet(sample):
        seen.append(int(sample["id"]))
        if sample["id"]:  # The first runs alone, to show whether the map draws random numbers.
            both.wait()
        return sample

    saved = numbered(tmp_path / "source", 3).map(meet).save(tmp_path / "saved")
    assert (ids(everything(saved)), sorted(seen)) == ([0, 1, 2], [0, 1, 2])


def test_a_terminal_shows_progress(tmp_path, capsys, monkeypatch):
    source = numbered(tmp_path / "source", 5)
    source.save(tmp_path / "quiet")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    source.save(tmp_path / "shown")
    assert "5/5" in capsys.readouterr().err


@pytest.mark.slow
def test_a_store_gets_shards_indexes_and_lengths(bucket, tmp_path, scans, monkeypatch):
    source, where = documents(tmp_path / "source", [3, 1, 2]), {"storage_options": bucket.options}
    mapped = []
    noting = source.map(lambda sample: mapped.append(int(sample["id"])) or sample)
    for _ in range(2):
        saved = noting.save(f"{bucket.url}/part", records_per_shard=2, resume=True, **where)
        assert list(map(plain, everything(saved))) == list(map(plain, everything(source)))
        assert sorted(mapped) == [0, 1, 2]  # The second call finds every shard finished.
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(tmp_path / "another machine"))
    scans.clear()
    reopened = tr.TFRecordDataset(bucket.url, {"tokens": tr.Feature("int64", (None,))}, **where)
    bucket.reset()
    assert (reopened.column("tokens", lengths=True).tolist(), scans) == ([3, 1, 2], [])
    assert not [request for request in bucket.requests if "Range" in request]
    assert not [name for name in bucket.names() if name.endswith((".data", ".lengths", ".tmp"))]


def test_a_map_that_draws_from_a_global_generator_draws_in_the_samples_order(tmp_path):
    def draw(sample):
        time.sleep(0.001 * (int(sample["id"]) % 3))
        return {"id": torch.randint(10**9, ())}

    torch.manual_seed(0)
    saved = numbered(tmp_path / "from", 40).map(draw).save(tmp_path / "to")
    torch.manual_seed(0)
    assert ids(everything(saved)) == [int(torch.randint(10**9, ())) for _ in range(40)]
