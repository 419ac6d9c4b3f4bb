"""Where the groups of records that are decoded as one begin, across all of a dataset's files.

A stream plans its reads by these. They are saved beside a manifest, so that it opens no file.
"""

from collections.abc import Sequence

import numpy as np

from .._kernels.arrays import Ints, distinct, offsets_of
from .._storage import Location, reading
from .column_store import ColumnSlot
from .manifest_file import ManifestFile
from .source import SourceFile


def joined_edges(counts: Sequence[int], edges: Sequence[Ints | None]) -> Ints:
    """As `RecordSource.edges`, from each file's count of records and its `Container.edges`."""
    firsts = offsets_of(np.array(counts, np.int64))
    each = (np.arange(n) if own is None else own for n, own in zip(counts, edges, strict=True))
    shifted = [first + own for first, own in zip(firsts[:-1], each, strict=True)]
    return distinct(np.concatenate([*shifted, firsts[-1:]]))


def save_edges(place: Location, manifest: ManifestFile, edges: Ints) -> None:
    slot = _slot(place, manifest)
    if not slot.find_shared():
        slot.save({"values": edges}, beside=True)


def saved_edges(place: Location, manifest: ManifestFile) -> Ints | None:
    if saved := _slot(place, manifest).find(beside=True):
        with reading([saved.file]):
            return saved.arrays["values"].copy()
    return None


def _slot(place: Location, manifest: ManifestFile) -> ColumnSlot:
    """The manifest's checksum stands for its version, so they hold for a copy of it too."""
    records = int(manifest.rows["records"].sum())
    return ColumnSlot(SourceFile(place, None, records, f"{manifest.checksum:08x}", "", ""), "edges")
