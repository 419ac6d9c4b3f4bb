"""Shuffled lines of JSON, beside the Arrow batches that Hugging Face datasets streams.

One workload has lists of 512 tokens, and the other texts of about 3 KB. The targets are against the
fastest way of reading with `datasets`, shuffled or not.
"""

import json
import os
from functools import partial

import numpy as np
from comparing import OURS, compare, our_batches, runs_asked
from workloads import DATA

SHARDS, BATCH, SHUFFLE_BUFFER = 8, 256, 10_000
RECORDS = {"tokens": 32_000, "text": 80_000}
TARGETS = {"tokens": 1.5, "text": 1}


def token_lists(rng, count):
    return (rng.zipf(1.2, (count, 512)) % 50_000).tolist()


def texts(rng, count):
    """Parts of one long text, with the line breaks, quotes and accents that JSON escapes."""
    letters = rng.choice(list("etaoinshrdlucmfw"), (5000, 9))
    words = ["".join(word[: rng.integers(2, 10)]) for word in letters]
    words += ["end.\n"] * 80 + ['"so"'] * 20 + ["café"] * 5
    text = " ".join(rng.choice(words, 200_000))
    starts, sizes = rng.integers(len(text) - 4000, size=count), rng.integers(2000, 4000, count)
    return [text[start : start + size] for start, size in zip(starts, sizes, strict=True)]


def paths_of(key):
    return [str(DATA / f"json-{key}" / f"{shard}.jsonl") for shard in range(SHARDS)]


def write_data(key):
    folder, rng, count = DATA / f"json-{key}", np.random.default_rng(0), RECORDS[key] // SHARDS
    if folder.exists():
        return
    (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        values = enumerate((token_lists if key == "tokens" else texts)(rng, count), shard * count)
        with open(draft / f"{shard}.jsonl", "w") as out:
            out.writelines(json.dumps({"id": n, key: value}) + "\n" for n, value in values)
    draft.rename(folder)


def ours(key):
    import torchrecords as tr

    feature = tr.Feature("int64", (None,)) if key == "tokens" else tr.Feature(str)
    dataset = tr.JSONLinesDataset(paths_of(key), {"id": tr.Feature("int64"), key: feature})
    return (batch["id"].numpy() for batch in our_batches(dataset, BATCH))


def hugging_face(key, shuffle=False, as_arrow=True):
    """As Arrow tables, batches become neither tensors nor the strings that a tokenizer takes."""
    import datasets

    stream = datasets.load_dataset("json", data_files=paths_of(key), split="train", streaming=True)
    if shuffle:
        stream = stream.shuffle(seed=0, buffer_size=SHUFFLE_BUFFER)
    if not as_arrow:
        return (batch["id"] for batch in stream.iter(BATCH))
    return (table["id"].to_numpy() for table in stream.with_format("arrow").iter(BATCH))


def main():
    runs = runs_asked(__doc__)
    os.environ["HF_HUB_OFFLINE"] = "1"  # Or `datasets` reports each load over the network.
    for key, target in TARGETS.items():
        write_data(key)
        contenders = {OURS: partial(ours, key), "datasets": partial(hugging_face, key)}
        contenders["datasets, shuffled"] = partial(hugging_face, key, shuffle=True)
        if key == "text":
            contenders["datasets, as Python strings"] = partial(hugging_face, key, as_arrow=False)
        compare(f"JSON Lines of {key}", contenders, {"datasets": target}, runs)


if __name__ == "__main__":
    main()
