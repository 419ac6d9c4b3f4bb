"""Shuffled rows of Parquet files, beside the Arrow batches that Hugging Face datasets streams.

The workloads have lists of 512 tokens, 41 numeric columns, and texts of about 3 KB. The files have
pyarrow's default encodings, Snappy and page checksums. The targets are against `datasets` with no
shuffle, which is its fastest.
"""

import os
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from comparing import OURS, compare, our_batches, runs_asked
from json_lines import texts
from workloads import DATA

SHARDS, BATCH = 8, 256
# The two contenders that no target names read part of the data. A shuffled epoch takes minutes.
CONVERTED_SHARDS, SHUFFLED_ROWS, SHUFFLE_BUFFER = 2, 12_000, 10_000


def tokens(rng, count):
    values = (rng.zipf(1.2, 2**20) % 50_000).astype(np.int32)[rng.integers(2**20, size=count * 512)]
    return {"tokens": pa.ListArray.from_arrays(np.arange(count + 1) * 512, values)}


def numbers(rng, count):
    """As in Criteo's click logs. The id is the 41st column."""
    dense = {f"dense_{n}": rng.normal(size=count).astype(np.float32) for n in range(13)}
    sparse = {f"sparse_{n}": rng.integers(10 ** (1 + n % 6), size=count) for n in range(26)}
    return {"label": rng.integers(2, size=count), **dense, **sparse}


def text(rng, count):
    return {"text": texts(rng, count)}


# For each: its columns, its rows, the rows of a row group, and the target.
WORKLOADS = {
    "tokens": (tokens, 160_000, 1000, 1.2),
    "41 columns": (numbers, 2_000_000, 50_000, 1.5),
    "text": (text, 200_000, 1000, 1),
}


def folder_of(name):
    return DATA / f"parquet-{name.replace(' ', '-')}"


def write_data(name):
    columns, rows, group, _ = WORKLOADS[name]
    folder, rng, count = folder_of(name), np.random.default_rng(0), rows // SHARDS
    if folder.exists():
        return
    (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        table = pa.table({"id": shard * count + np.arange(count), **columns(rng, count)})
        pq.write_table(table, draft / f"{shard}.parquet", group, write_page_checksum=True)
    draft.rename(folder)


def ours(name):
    import torchrecords as tr

    return (batch["id"].numpy() for batch in our_batches(tr.ParquetDataset(folder_of(name)), BATCH))


def hugging_face(name, shuffle=False, convert=False):
    """It checks no checksums, and unless `convert` its batches stay Arrow tables."""
    import datasets

    shards = range(CONVERTED_SHARDS if convert else SHARDS)
    files = [str(folder_of(name) / f"{shard}.parquet") for shard in shards]
    stream = datasets.load_dataset("parquet", data_files=files, split="train", streaming=True)
    if shuffle:
        stream = stream.take(SHUFFLED_ROWS).shuffle(seed=0, buffer_size=SHUFFLE_BUFFER)
    tables = stream.with_format("arrow").iter(BATCH)
    if convert:
        return (batch["id"].numpy() for batch in map(as_ours, tables))
    return (table["id"].to_numpy() for table in tables)


def as_ours(table):
    """The least that it takes to train on a table: tensors that share its memory, and strings."""
    import torch

    batch = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if name == "text":
            batch[name] = array.to_pylist()
        else:
            batch[name] = torch.from_numpy(
                (array.flatten() if name == "tokens" else array).to_numpy()
            )
    return batch


def main():
    runs = runs_asked(__doc__)
    os.environ["HF_HUB_OFFLINE"] = "1"  # Or `datasets` reports each load over the network.
    os.environ["PYTHONWARNINGS"] = "ignore:The given NumPy array is not writable"
    for name, (*_, target) in WORKLOADS.items():
        write_data(name)
        contenders = {OURS: partial(ours, name), "datasets": partial(hugging_face, name)}
        contenders["converted datasets"] = partial(hugging_face, name, convert=True)
        contenders["shuffled datasets"] = partial(hugging_face, name, shuffle=True)
        compare(f"Parquet: {name}", contenders, {"datasets": target}, runs)


if __name__ == "__main__":
    main()
