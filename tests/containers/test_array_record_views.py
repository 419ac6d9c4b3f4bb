"""ArrayRecord files beneath every view, in streams, and on a server."""

import pickle
from itertools import chain

import numpy as np
import pytest

import torchrecords as tr
from tests.riegeli import write_array_record
from tests.support import everything, example, ids, noise, plain, source_of

COUNT = 240
# Uneven, so that a chunk's mean says little of any one record.
TOKENS = [[n] * (1 + n % 7 if n % 50 else 30) for n in range(COUNT)]
FEATURES = {"id": tr.Feature("int64"), "tokens": tr.Feature("int64", (None,))}


@pytest.fixture(params=["local", "remote"])
def dataset(request, tmp_path):
    """Its files differ in codec and group size, and one is empty."""
    shards = {"group_size:1": (0, 100), "": (100, 100), "group_size:16,snappy": (100, COUNT)}
    names = [f"train.array_record-{number}" for number in range(len(shards))]
    for name, (options, span) in zip(names, shards.items(), strict=True):
        records = [example(id=n, tokens=TOKENS[n]) for n in range(*span)]
        write_array_record(tmp_path / name, records, options)
    folder = request.getfixturevalue("http").url if request.param == "remote" else tmp_path
    return tr.ArrayRecordDataset([f"{folder}/{name}" for name in names], FEATURES)


def stream(view, batch_size=8, **options):
    return tr.IterableRecordDataset(view, batch_size, shuffle=True, window_bytes=4000, **options)


def test_columns_choose_records_and_splits_cover_them(dataset):
    assert dataset.column("id").tolist() == [*range(COUNT)]
    long = dataset.select(dataset.column("tokens", lengths=True) > 4)
    parts = [ids(stream(part)) for part in long.split(0.8, 0.2)]
    assert sorted(chain(*parts)) == [n for n in range(COUNT) if len(TOKENS[n]) > 4]
    assert ids(everything(tr.concat([dataset, dataset]).select([479, 3, 479]))) == [239, 3, 239]


def test_a_map_sees_each_record_once(dataset):
    sums = dataset.map(lambda sample: {"id": sample["tokens"].sum()})
    assert sorted(ids(stream(sums))) == sorted(map(sum, TOKENS))


@pytest.mark.parametrize("split", [False, True])
def test_packs_hold_every_token_once(dataset, split):
    packs = pickle.loads(pickle.dumps(dataset.pack("tokens", 32, split=split)))
    found = [plain(batch["tokens"][batch["segment_ids"] > 0]) for batch in stream(packs)]
    assert sorted(chain(*found)) == [*chain(*TOKENS)]


def test_buckets_hold_every_record_once(dataset):
    assert sorted(ids(stream(dataset.bucket("tokens", 64), None))) == [*range(COUNT)]


@pytest.mark.filterwarnings("ignore:A window of")
def test_spans_start_at_every_step_that_has_room(dataset):
    found = sorted(ids(stream(dataset.spans("tokens", 2), 64)))
    assert found == [n for tokens in TOKENS for n in tokens[1:]]


@pytest.mark.parametrize("advance", [False, True])
def test_a_mixture_draws_in_proportion(dataset, advance):
    sources = [dataset.select(slice(180)), dataset.select(slice(180, None))]
    mixture = tr.MixedDataset(sources, [3, 1], length=COUNT, advance=advance)
    assert sorted(ids(stream(mixture))) == [*range(COUNT)]


def test_two_ranks_resume_what_one_began(dataset):
    loader = tr.RecordLoader(stream(dataset))
    batches = iter(loader)
    found, state = ids([next(batches), next(batches)]), loader.state_dict()
    for rank in range(2):
        resumed = tr.RecordLoader(stream(dataset, rank=rank, world_size=2))
        resumed.load_state_dict(state)
        found += ids(resumed)
    assert sorted(found) == [*range(COUNT)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.slow
def test_a_stream_fetches_large_chunks_about_once(tmp_path, http, monkeypatch, shuffle):
    monkeypatch.setattr("torchrecords._containers.decoded._MOST_BYTES", 17 << 20)
    records = (np.int64(n).tobytes() + noise(2000, n) + bytes(100_000) for n in range(1600))
    path = write_array_record(tmp_path / "data", records, "group_size:80,zstd:1")
    dataset = tr.ArrayRecordDataset(f"{http.url}/data")
    batches = tr.IterableRecordDataset(dataset, 20, shuffle=shuffle, window_bytes=64 << 20)
    found = [int.from_bytes(record[:8], "little") for batch in batches for record in batch]
    assert sorted(found) == [*range(1600)]
    assert http.bytes_sent < 1.6 * path.stat().st_size


def test_a_manifest_knows_where_chunks_begin_without_opening_every_file(tmp_path):
    files = [
        write_array_record(tmp_path / f"{n:02}", [b"x"] * 5, "group_size:3") for n in range(20)
    ]
    tr.build_index(files, manifest=tmp_path / "all")
    files[1].unlink()
    edges = source_of(tr.ArrayRecordDataset(tmp_path / "all")).edges()
    assert edges.tolist() == [5 * file + first for file in range(20) for first in (0, 3)] + [100]
