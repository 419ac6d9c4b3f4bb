"""What the size of Parquet's row groups costs: a shuffled epoch's memory, and one row at random.

Each file has 2 GB of rows with 512 tokens. It is written for the run, and removed after it.
"""

import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from comparing import our_batches
from measuring import in_new_process, peak_growth, seconds
from parquet import tokens
from workloads import DATA

import torchrecords as tr

ROWS, DISTINCT_ROWS, ROWS_AT_RANDOM = 1_000_000, 50_000, 20
GROUPS = {"1,000 rows": 1000, "100 MB": 50_000, "One of 2 GB": ROWS}


def write(path, group):
    some = pa.table(tokens(np.random.default_rng(0), DISTINCT_ROWS))
    table = pa.concat_tables([some] * (ROWS // DISTINCT_ROWS))
    pq.write_table(table, path, group, write_page_checksum=True)


def epoch(path):
    """Its seconds, and how far memory grows."""
    loader, taken = our_batches(tr.ParquetDataset(path), 256), []
    growth = peak_growth(lambda: taken.append(seconds(lambda: sum(1 for _ in loader))))
    return taken[0], growth


def one_row(path):
    dataset = tr.ParquetDataset(path)
    rows = np.random.default_rng(0).integers(ROWS, size=ROWS_AT_RANDOM).tolist()
    return mean(seconds(partial(dataset.__getitem__, row)) for row in rows)


if __name__ == "__main__":
    print("| Row groups | A shuffled epoch, s | Its memory, MB | A row at random, ms |")
    print("| --- | --- | --- | --- |")
    DATA.mkdir(exist_ok=True)
    for name, group in GROUPS.items():
        with tempfile.TemporaryDirectory(dir=DATA) as folder:
            in_new_process(write, path := Path(folder, "rows.parquet"), group)
            taken, growth = in_new_process(epoch, path)
            wait = in_new_process(one_row, path) * 1000
        print(f"| {name} | {taken:.1f} | {growth:,.0f} | {wait:.0f} |", flush=True)
