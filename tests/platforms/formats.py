"""Each kind of dataset as two files in a folder, whose records are the numbers 0 to 11."""

import json

import numpy as np
import pyarrow
import pyarrow.parquet

import torchrecords as tr
from tests.containers.megatrons import write_pair
from tests.containers.tars import shard
from tests.riegeli import chunk_of, file_of
from tests.support import example, write
from tests.tfds import folders

SHARDS = range(6), range(6, 12)
NUMBERS = list(range(12))
ID = {"id": tr.Feature("int64")}


def _examples(numbers):
    return [example(id=number) for number in numbers]


def _write_shard(folder, name, numbers):
    write(folder / "tfrecord" / name, _examples(numbers))
    write(folder / "gzip" / name, _examples(numbers), "GZIP")
    (folder / "fixed" / name).write_bytes(np.array(numbers, "<i8").tobytes())
    (folder / "array_record" / name).write_bytes(file_of([chunk_of(_examples(numbers))]))
    members = [{"__key__": str(number), "id": b"%d" % number} for number in numbers]
    (folder / "tar" / f"{name}.tar").write_bytes(shard(members))
    lines = "".join(json.dumps({"id": number}) + "\r\n" for number in numbers)
    (folder / "json" / f"{name}.jsonl").write_bytes(lines.encode())
    write_pair(folder / "megatron" / name, [[[number]] for number in numbers])
    with open(folder / "parquet" / f"{name}.parquet", "wb") as file:
        pyarrow.parquet.write_table(pyarrow.table({"id": numbers}), file)
    for number in numbers:
        (folder / "whole" / f"{name} {number:02}").write_bytes(bytes([number]))


def write_all(folder):
    """A subfolder for each of KINDS."""
    for kind in KINDS:
        (folder / kind).mkdir(parents=True)
    for name, numbers in zip(("a données", "b 数据"), SHARDS, strict=True):
        _write_shard(folder, name, list(numbers))
    folders.numbered(folder / "tfds" / "1.0.0", *SHARDS)


def number_in(sample):
    if isinstance(sample, bytes):
        return sample[0]
    (value,) = sample.values()
    return int(value)


KINDS = {
    "tfrecord": lambda files: tr.TFRecordDataset(files, ID),
    "gzip": lambda files: tr.TFRecordDataset(files, ID),
    "fixed": lambda files: tr.FixedLengthRecordDataset(files, 8),
    "array_record": lambda files: tr.ArrayRecordDataset(files, ID),
    "tar": lambda files: tr.TarDataset(files, ID),
    "json": lambda files: tr.JSONLinesDataset(files, ID),
    "megatron": lambda files: tr.MegatronDataset(files),
    "parquet": lambda files: tr.ParquetDataset(files, ID),
    "whole": lambda files: tr.WholeFileDataset(files),
    "tfds": lambda files: tr.load_tfds(files, "train"),
}
