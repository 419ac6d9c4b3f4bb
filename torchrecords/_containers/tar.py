"""WebDataset shards: tar archives in which neighbouring members with one key are a record."""

from collections.abc import Set
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .contents import Damage
from .scanned import Findings, Scannable, ScannedContainer
from .tar_walk import END_MARKER, MAGIC, MAGIC_AT, Run, is_header, walk_archive

_MAGICS = MAGIC + b"\0", MAGIC + b"  \0"  # POSIX's and GNU's. The oldest archives have none.
_RECORDS_AT_ONCE = 1024
_RUNS_COMPARED = 8
_INCOMPLETE = "this sample lies beside damage, and lacks fields that its neighbours have."


@dataclass(frozen=True)
class TarContainer(ScannedContainer):
    """A record is a sample's members with their headers, as they lie in the archive."""

    name, dataset = "tar", "TarDataset"
    schema = "torchrecords._schemas.tar_schema:TarSchema"
    suffixes = (".tar", ".tgz")

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        if head.startswith(bytes(END_MARKER)):
            return name.endswith((*cls.suffixes, ".tar.gz"))  # An archive with no members.
        return head[MAGIC_AT:].startswith(_MAGICS) or is_header(head)

    def scan(self, plain: Scannable, found: Findings) -> None:
        extents: list[tuple[int, int]] = []
        usual_fields: Set[str] = frozenset()
        for piece in walk_archive(plain, self.skip_damage):
            if isinstance(piece, Damage):
                _hand_over(extents, found)
                found.damage(*piece)
                continue
            if not piece.beside_damage:
                usual_fields = piece.fields
            elif self.skip_damage and not usual_fields:
                usual_fields = _first_fields(plain)
            # Nothing in an archive says how many members a sample has, so its neighbours must.
            if piece.fields >= usual_fields:
                extents.append((piece.start, piece.end))
            elif self.skip_damage:
                _hand_over(extents, found)
                found.damage(piece.start, piece.end, _INCOMPLETE)
            if len(extents) == _RECORDS_AT_ONCE:
                _hand_over(extents, found)
        _hand_over(extents, found)


def _hand_over(extents: list[tuple[int, int]], found: Findings) -> None:
    if extents:
        starts, ends = np.array(extents, np.int64).T
        found.records(starts, ends)
        extents.clear()


def _first_fields(plain: Scannable) -> Set[str]:
    runs = (piece for piece in walk_archive(plain, True) if isinstance(piece, Run))
    return {field for run in islice(runs, _RUNS_COMPARED) for field in run.fields}
