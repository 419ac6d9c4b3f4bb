"""The same kind of record in every format. No two tokens are equal, and each names its record."""

import gzip
import io
import json
import os
import random

import numpy as np

import torchrecords as tr
from tests.containers.megatrons import write_pair
from tests.containers.tars import shard
from tests.riegeli import write_array_record
from tests.support import example, write

FORMATS = ["tfrecord", "fixed", "array_record", "tar", "jsonl", "bin", "parquet", "sequence"]
COMPRESSIBLE = ["tfrecord", "fixed", "tar", "jsonl"]
SHARD_SIZES = (9, 1, 11)
LONGEST = 8
FIXED_LENGTH = 5
CLASSES = {
    "tfrecord": tr.TFRecordDataset,
    "array_record": tr.ArrayRecordDataset,
    "tar": tr.TarDataset,
    "jsonl": tr.JSONLinesDataset,
    "parquet": tr.ParquetDataset,
}


def record_of(token):
    return token // 100


def with_group(sample):
    return {**sample, "group": record_of(int(sample["tokens"][0])) // 3}


class Corpus:
    """`at` maps a file's name and a record's number in that file to the record's own number."""

    def __init__(self, folder, url):
        self.folder, self.url, self.records, self.at = folder, url, {}, {}
        rng = random.Random(0)
        for number, format in enumerate(FORMATS, 1):
            records = self.records[format] = [
                _record(100 * number + n, FIXED_LENGTH if format == "fixed" else rng.randint(1, 8))
                for n in range(sum(SHARD_SIZES))
            ]
            if format == "sequence":
                self.note("sequence", records)
                continue
            for part, rows in enumerate(np.split(records, np.cumsum(SHARD_SIZES)[:-1])):
                _WRITERS[format](path := folder / f"{format}-{part}.{format}", list(rows))
                self.note(path.name, rows)
                if format in COMPRESSIBLE:
                    (folder / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
                    self.note(f"{path.name}.gz", rows)

    def note(self, name, records):
        for number, record in enumerate(records):
            self.at[name, number] = record_of(record["tokens"][0])

    def record_at(self, place):
        return self.at[os.path.basename(place.path), place.record]

    def open(self, format, is_compressed, is_remote, pad):
        suffix = ".gz" if is_compressed and format in COMPRESSIBLE else ""
        root = self.url if is_remote else self.folder
        files = [f"{root}/{format}-{n}.{format}{suffix}" for n in range(len(SHARD_SIZES))]
        if format in CLASSES:
            key = "tokens.npy" if format == "tar" else None
            tokens = tr.Feature("int64", (None,), pad=pad, key=key)
            return CLASSES[format](files, {"tokens": tokens, "group": tr.Feature("int64")})
        if format == "fixed":
            return tr.FixedLengthRecordDataset(files, dtype=_FIXED)
        pads = None if pad is None else {"tokens": pad}
        if format == "bin":
            return tr.MegatronDataset(files).map(with_group, pad=pads)
        return tr.from_sequence(self.records[format], name="sequence").map(dict, pad=pads)


def _record(number, length):
    return with_group({"tokens": [100 * number + at for at in range(1, length + 1)]})


_FIXED = np.dtype([("tokens", "<i8", (FIXED_LENGTH,)), ("group", "<i8")])


def _fixed(path, records):
    path.write_bytes(np.array([(r["tokens"], r["group"]) for r in records], _FIXED).tobytes())


def _tar(path, records):
    def members(number, record):
        np.save(array := io.BytesIO(), record["tokens"])
        group = str(record["group"]).encode()
        return {"__key__": str(number), "tokens.npy": array.getvalue(), "group": group}

    path.write_bytes(shard([members(*item) for item in enumerate(records)]))


def _parquet(path, records):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=5)


_WRITERS = {
    "tfrecord": lambda path, records: write(path, [example(**record) for record in records]),
    "fixed": _fixed,
    "array_record": lambda path, records: write_array_record(
        path, [example(**record) for record in records], "group_size:4"
    ),
    "tar": _tar,
    "jsonl": lambda path, records: path.write_text("".join(json.dumps(r) + "\n" for r in records)),
    "bin": lambda path, records: write_pair(
        path.with_suffix(""), [[record["tokens"]] for record in records], "int32"
    ),
    "parquet": _parquet,
}
