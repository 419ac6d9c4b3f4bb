"""Whole files with their paths."""

import os

from .._catalog.whole import DATA, PATH
from .._containers.records import Records
from .columns import Column, objects
from .decoder import Decoder, Path


class PathsDecoder(Decoder):
    """A record is its file's path, a zero byte and, if the keys ask for them, the file's bytes."""

    keys: tuple[str, ...]

    def __init__(self, keys: tuple[str, ...] = (PATH, DATA)) -> None:
        self.keys = keys

    def __repr__(self) -> str:
        return "with paths"

    def only(self, path: Path) -> Decoder:
        return PathsDecoder((PATH,)) if path == (PATH,) else self

    def __call__(self, records: Records) -> Column:
        parts = [payload.partition(b"\0") for payload in records.payloads()]
        columns = {
            PATH: objects(os.fsdecode(path) for path, _, _ in parts),
            DATA: objects(data for _, _, data in parts),
        }
        return {key: columns[key] for key in self.keys}
