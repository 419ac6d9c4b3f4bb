"""Orders and states of order 2. `python -m tests.golden.order2` records those that are new.

A change to an existing line breaks the states that users have saved.
"""

import json
from itertools import islice

import torchrecords as tr
from tests.golden.programs import KINDS as OF_RELEASE_1
from tests.golden.programs import digest, halves
from tests.support import GOLDEN, open_documents

FILE = GOLDEN / "v2-states.jsonl"
STREAMS = [{"shuffle": False}, {"shuffle": True}, {"shuffle": "window", "window_bytes": 10_000}]


def named(dataset, weights):
    sources = {"a": halves(dataset)[0], "b": halves(dataset)[1], "c": tr.concat([dataset] * 200)}
    return tr.MixedDataset({name: sources[name] for name in weights}, weights, length=211)


def row_groups(_):
    return tr.ParquetDataset(GOLDEN / "v2-groups.parquet")


KINDS = OF_RELEASE_1 | {
    "split packs": lambda d: d.pack("tokens", 10, split=True),
    "packs of long records": lambda d: d.pack("tokens", 8, split="long", max_records=3),
    "packs of pairs": lambda d: d.map(lambda s: {**s, "other": s["tokens"][:3]}).pack(
        {"tokens": 24, "other": 7}
    ),
    "split by a key": lambda d: d.split(0.5, 0.5, by="id")[1],
    "row groups": row_groups,
    "changed mixture": lambda d: named(d, {"a": 3, "b": 1}),
}
RESUMED_AS = {"changed mixture": lambda d: named(d, {"c": 2, "a": 1})}


def loaders_of(make, options, ranks):
    dataset = make(open_documents(GOLDEN / "v1-views" / "documents"))
    batch_size = None if make is KINDS["buckets"] else 12 // ranks
    for rank in range(ranks):
        place = {"rank": rank, "world_size": ranks}
        yield tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size, **place, **options))


def begun(kind, options):
    """The second of two ranks' first three batches, and its state."""
    loader = list(loaders_of(KINDS[kind], options, 2))[1]
    return digest(list(islice(loader, 3))), loader.state_dict()


def resumed(kind, options, state):
    """The last of three ranks' batches: the rest of the saved epoch, and the next one's first."""
    loader = list(loaders_of(RESUMED_AS.get(kind, KINDS[kind]), options, 3))[2]
    loader.load_state_dict(state)
    return digest([*loader, *islice(loader, 2)])


def cases():
    return list(map(json.loads, FILE.read_text().splitlines()))


if __name__ == "__main__":
    FILE.touch()
    recorded = {case["kind"] for case in cases()}
    with FILE.open("a") as file:
        for kind in (kind for kind in KINDS if kind not in recorded):
            for options in STREAMS:
                first, state = begun(kind, options)
                case = {"kind": kind, "options": options, "first": first, "state": state}
                print(json.dumps(case | {"rest": resumed(kind, options, state)}), file=file)
