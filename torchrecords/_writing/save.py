"""`dataset.save`: a view run once, into TFRecord shards."""

import errno
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from typing import Any

import numpy as np

from .._arguments import integer
from .._catalog.column_store import ColumnSlot
from .._catalog.opening import Opener
from .._catalog.sidecars import digest
from .._catalog.table import RecordTable
from .._containers.tfrecord import TFRecordContainer
from .._errors import RowError, printable
from .._schemas.decoder import Path as KeyPath
from .._schemas.stored_columns import stored_recipe
from .._storage import (
    Location,
    Path,
    StorageOptions,
    StorageSettings,
    naming,
    require_writable_kind,
    run_all,
)
from .._views.keys import Keys
from .._views.protocol import View, descendants
from .._views.stored import Stored, stored_views
from .._views.walk import places
from .draft import compression_for
from .encoding import Piece, pieces_of
from .fields import Fields, merged
from .naming import Finished, audience_for, earlier_files, give_names, shard_names
from .ranks import Ranks
from .saved import decoder_for
from .workspace import Workspace

_SHARD_BYTES = 256 << 20  # Of the source, as what a map makes of them is not known.
_SHARDS_TO_SHARE, _WORTH_A_SHARD = 64, 1000
_MOST_SHARDS = 99_999
_FILES_LOOKED_AT = 64


def save(
    view: View,
    epoch: int,
    path: Path,
    *,
    records_per_shard: int | None = None,
    compression_type: str | None = None,
    resume: bool = False,
    storage_options: StorageOptions = None,
) -> View:
    """Write the samples to `path-00000-of-0000N` and so on, and return those shards as a view."""
    stem = Location.of(path, storage_options)
    require_writable_kind(stem)
    if not stem.basename or (not stem.remote and os.path.isdir(stem.address)):
        problem = "This is a folder. Add the name that the shards start with, such as 'train'"
        raise IsADirectoryError(errno.EISDIR, problem, stem.name)
    if view.yields_batches:
        raise ValueError("Buckets are whole batches, which are not saved. Save first, then bucket.")
    shards = _shards_of(view, records_per_shard)
    return _Save(view, epoch, stem, shards, compression_for(stem, compression_type)).run(resume)


def _shards_of(view: View, records_per_shard: int | None) -> list[range]:
    """They do not depend on the ranks, so that any number of those can resume."""
    samples = range(len(view))
    if records_per_shard is None:
        by_bytes = math.ceil(len(samples) * view.cost().sample_bytes / _SHARD_BYTES)
        count = max(1, by_bytes, min(_SHARDS_TO_SHARE, len(samples) // _WORTH_A_SHARD))
        records_per_shard = max(1, -(-len(samples) // min(count, _MOST_SHARDS)))
    size = integer("records_per_shard", records_per_shard, 1)
    if len(samples) > size * _MOST_SHARDS:
        raise ValueError(f"That would make over {_MOST_SHARDS:,} shards. Raise records_per_shard.")
    return [samples[start : start + size] for start in range(0, max(1, len(samples)), size)]


class _Save:
    """Shards gather in a hidden workspace, and replace an earlier set only when all are there."""

    def __init__(
        self, view: View, epoch: int, stem: Location, shards: list[range], compression: str
    ) -> None:
        self._view, self._epoch, self._stem = view, epoch, stem
        self._shards, self._compression = shards, compression
        self._targets = shard_names(stem, len(shards))
        self._allowed = audience_for(stem, _files_beneath(view))
        of_earlier = audience_for(stem, earlier_files(stem, is_sharded=True))
        self._workspace = Workspace(stem, self._allowed & of_earlier)

    def run(self, resume: bool) -> View:
        view, count, ranks = self._view, len(self._shards), Ranks(self._workspace)
        words = (
            view.identity(self._epoch),
            [(inner.name, inner.value_arguments()) for inner in descendants(view)],
            self._epoch,
            len(view),
            len(self._shards[0]),
            self._compression,
        )
        plan = digest(*map(str, words))
        with ranks.reporting_failure():
            ranks.meet(f"{plan} {resume}", partial(self._workspace.begin, plan, count, resume))
            due = list(range(ranks.rank, count, ranks.count))
            if resume:
                finished = self._for_each(due, self._is_finished)
                due = [shard for shard, is_done in zip(due, finished, strict=True) if not is_done]
            self._write(due, is_shown=ranks.rank == 0)
            ranks.report_done()
            ranks.finish(self._conclude)
        return Stored(self._open(), decoder_for(self._fields(), view, self._epoch))

    def _write(self, due: list[int], is_shown: bool) -> None:
        ranges = [self._shards[shard] for shard in due]
        with (
            closing(pieces_of(self._view, self._epoch, ranges)) as pieces,
            _progress_bar(sum(map(len, ranges)), is_shown) as bar,
        ):
            checked = self._checked(pieces, bar.update)
            for shard in due:
                self._write_shard(shard, checked)

    def _checked(self, pieces: Iterator[Piece], tell: Callable[[int], object]) -> Iterator[Piece]:
        """Samples that cannot be read as one dataset are refused as soon as they are met."""
        seen = None
        for piece in pieces:
            try:
                seen = seen if piece.fields is None else merged(seen, piece.fields)
            except RowError as error:
                first = Keys.of(np.array([piece.samples.start]), self._epoch)
                raise error.placed(places(self._view, first)[0]) from None
            tell(len(piece.samples))
            yield piece

    def _write_shard(self, shard: int, pieces: Iterator[Piece]) -> None:
        draft = self._workspace.new_draft(shard, self._compression)
        fields, lengths = None, defaultdict[KeyPath, list[int]](list)
        try:
            for piece in pieces:
                with naming(self._targets[shard].name):
                    for record in piece.records:
                        draft.write(record)
                fields = fields if piece.fields is None else merged(fields, piece.fields)
                for path, some in piece.lengths.items():
                    lengths[path] += some
                if piece.samples.stop == self._shards[shard].stop:
                    break
            with naming(self._targets[shard].name):
                draft.finish()
                self._workspace.keep(shard, draft, fields, lengths)
        finally:
            draft.discard()

    def _conclude(self) -> None:
        """Killed at any point, this can be done again."""
        fields, workspace = self._fields(), self._workspace

        def what_is_left(shard: int) -> Finished:
            data, index = workspace.unnamed(shard, "data"), workspace.unnamed(shard, "index")
            return Finished(data, index, self._targets[shard])

        everything = range(len(self._shards))
        give_names(self._stem, self._for_each(everything, what_is_left), True, self._allowed)
        files = self._open().files()

        def share_lengths(shard: int) -> None:
            receipt = workspace.receipt(shard)
            if not receipt or receipt.fingerprint != files[shard].fingerprint:
                raise self._disturbed()
            lengths = workspace.lengths(shard)
            for path, field in (fields or {}).items():
                key = "/".join(path)
                if field.list_kind and key in lengths:
                    slot = ColumnSlot(files[shard], stored_recipe(key.encode(), True))
                    slot.save({field.list_kind: lengths[key]}, beside=True)

        self._for_each(everything, share_lengths)
        workspace.tidy(len(self._shards))

    def _fields(self) -> Fields | None:
        receipts = self._for_each(range(len(self._shards)), self._workspace.receipt)
        if None in receipts:
            raise self._disturbed()
        try:
            return reduce(merged, [r.fields for r in receipts if r.fields is not None], None)
        except RowError as error:
            raise error.placed(None) from None

    def _disturbed(self) -> OSError:
        return OSError(
            f"Something else wrote to {printable(self._stem.name)} while it was being saved. Save "
            "again, one job at a time."
        )

    def _is_finished(self, shard: int) -> bool:
        return self._workspace.is_finished(shard, self._targets[shard])

    def _open(self) -> RecordTable:
        settings = StorageSettings(self._stem.options)
        return RecordTable(self._targets, Opener(TFRecordContainer(), settings, at_random=True))

    def _for_each(self, shards: Sequence[int], work: Callable[[int], Any]) -> list[Any]:
        return run_all([partial(work, shard) for shard in shards], self._stem.remote)


def _files_beneath(view: View) -> list[Location]:
    """Where each record is a file of its own, a sample of them."""
    files = []
    for stored in stored_views(view):
        files += (listed := [file.location for file in stored.source.files()])
        if not listed and len(stored):
            numbers = np.linspace(0, len(stored) - 1, _FILES_LOOKED_AT).astype(int).tolist()
            named = {Location.of(stored.locate(number).path) for number in numbers}
            files += [file for file in named if file.remote or os.path.exists(file.address)]
    return files


def _progress_bar(samples: int, is_shown: bool) -> Any:
    from tqdm import tqdm

    is_shown = is_shown and samples > 0 and sys.stderr is not None and sys.stderr.isatty()
    threadless = type("tqdm", (tqdm,), {"monitor_interval": 0})
    return threadless(total=samples, desc="Saving", unit=" samples", disable=not is_shown)
