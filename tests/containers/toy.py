"""A whole format in one module: each record is `<`, three digits of length, `>` and some text."""

import re
from dataclasses import dataclass

import numpy as np

from torchrecords._catalog.table import open_table
from torchrecords._containers.base import remedy, skips_damage
from torchrecords._containers.records import Records
from torchrecords._containers.scanned import ScannedContainer
from torchrecords._datasets.stored import SourceDataset
from torchrecords._schemas.columns import objects
from torchrecords._schemas.decoder import Decoder
from torchrecords._schemas.schema import Description, FeatureSummary, Schema
from torchrecords._storage import StorageSettings

HEADER, HEADER_BYTES = re.compile(rb"<(\d{3})>"), 5


@dataclass(frozen=True)
class ToyContainer(ScannedContainer):
    name, dataset, suffixes = "toy", "ToyDataset", (".toy",)
    schema = "tests.containers.toy:ToySchema"

    @classmethod
    def recognises(cls, name, head):
        return HEADER.match(head) is not None

    def scan(self, plain, found):
        start = 0
        while header := plain.read(start, HEADER_BYTES):
            match = HEADER.match(header)
            end = start + HEADER_BYTES + int(match[1]) if match else 0
            if not match or not plain.read(end - 1, 1):
                found.damage(start, plain.size, f"it is not whole. {remedy('truncated')}")
                return
            found.records(np.array([start]), np.array([end]))
            start = end

    def unwrap(self, buffer, starts, sizes):
        return Records(buffer, starts + HEADER_BYTES, sizes - HEADER_BYTES)


class ToyDecoder(Decoder):
    def __call__(self, records):
        return {"text": objects(payload.decode() for payload in records.payloads())}

    def recipe(self, path):
        return "toy text"


class ToySchema(Schema):
    def describe(self, most):
        return Description("text", features={"text": FeatureSummary("str", (1, 1), 1.0)})

    def value(self, record):
        return {"text": record.payloads()[0].decode()}

    def decoder(self, key):
        return ToyDecoder()


class ToyDataset(SourceDataset):
    def __init__(self, files, *, compression_type="auto", on_corrupt="raise", **storage):
        container = ToyContainer(skip_damage=skips_damage(on_corrupt))
        table = open_table(files, container, StorageSettings.of(**storage), compression_type)
        super().__init__(table, ToyDecoder(), None)


def write_toy(path, texts):
    path.write_bytes(b"".join(b"<%03d>%s" % (len(text), text.encode()) for text in texts))
