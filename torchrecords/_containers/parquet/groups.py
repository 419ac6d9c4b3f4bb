"""Decoding the row groups of one file, a few megabytes at a time whatever their size."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._kernels.arrays import Ints
from ..._storage import Storage
from ..decoded import decoded_chunks
from .directory import Directory, Keys
from .footer import DECODING_ERRORS, Footer, read_footer, said_by
from .source import Source
from .types import plain_table

PIECE_BYTES = 8 << 20
RUN_BYTES = 32 << 20  # The most that is fetched ahead of decoding, give or take a group.
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 4 << 20, 16 << 20  # For all columns, in a large group.
_SMALLEST_BUFFER = 64 << 10
_FOOTER_GROWTH = 10  # From stored to parsed.


class DamagedGroupError(Exception):
    def __init__(self, group: int, problem: str) -> None:
        super().__init__(problem)
        self.group, self.problem = group, problem


def keep_footer(directory: Directory, footer: Footer) -> None:
    decoded_chunks.put(directory, footer, footer.size * _FOOTER_GROWTH)


class RowGroups:
    """Some columns of a file. A group is named by its place in the directory."""

    def __init__(self, storage: Storage, directory: Directory, keys: Keys, verify: bool) -> None:
        self.storage, self.directory, self._verify = storage, directory, verify
        self._chosen = directory.chosen(keys)
        self.sizes = directory.group_bytes(keys)
        self.has_columns = len(self._chosen) > 0
        self.key = directory, self._chosen.tobytes(), verify  # Equal where the tables are.

    def in_runs(self, groups: Ints) -> list[Ints]:
        """Small groups together, as each call to pyarrow has a cost, and a large one by itself."""
        if not len(groups):
            return []
        sizes = self.sizes[groups]
        is_large = sizes > PIECE_BYTES
        is_cut = (np.diff(np.cumsum(sizes) // RUN_BYTES) > 0) | is_large[1:] | is_large[:-1]
        return np.split(groups, np.flatnonzero(is_cut) + 1)

    def piece_rows(self, groups: Ints) -> int:
        rows, size = int(self.directory.counts[groups].sum()), int(self.sizes[groups].sum())
        return -(-rows // -(-size // PIECE_BYTES))

    def pieces(self, groups: Ints) -> Iterator[pa.Table]:
        """The rows of the groups in order, or DamagedGroupError."""
        done = 0
        try:
            for table in self._in_one_pass(groups):
                done += len(table)
                yield table
        except DamagedGroupError:
            if len(groups) == 1:
                raise
            # This finds the one at fault. There may be none: pyarrow cannot make one batch from
            # several groups that have dictionaries inside lists or structs.
            for group in groups[:, None]:
                for table in self._in_one_pass(group):
                    if done < len(table):
                        yield table.slice(done)
                    done = max(0, done - len(table))

    def _in_one_pass(self, groups: Ints) -> Iterator[pa.Table]:
        source = Source(self.storage)
        reader = self._open(source, groups)
        expected = left = int(self.directory.counts[groups].sum())
        try:
            for batch in reader.iter_batches(
                self.piece_rows(groups),
                self.directory.groups[groups].tolist(),
                self.directory.leaves[self._chosen].tolist(),
                use_threads=False,
            ):
                left -= batch.num_rows
                if left < 0:
                    break
                yield plain_table(pa.Table.from_batches([batch]))
            if not left:
                return
            how = f"it does not have the {expected:,} rows that the footer gives it"
        except DECODING_ERRORS as error:
            if source.failure:
                raise source.failure from None
            how = said_by(error)
        number = self.directory.groups[groups[0]]
        raise DamagedGroupError(int(groups[0]), f"row group {number} cannot be decoded: {how}")

    def _open(self, source: Source, groups: Ints) -> pq.ParquetReader:
        directory, chunks, buffer_size = self.directory, np.ix_(groups, self._chosen), 0
        footer = decoded_chunks.get(directory)
        if footer is None:
            keep_footer(directory, footer := read_footer(self.storage, directory.footer_size))
        sizes = directory.stored_sizes[chunks].ravel()
        if len(groups) > 1 or sizes.sum() <= RUN_BYTES:
            source.fetch(directory.starts[chunks].ravel(), sizes)
        else:
            total = _REMOTE_BUFFER_BYTES if self.storage.remote else _BUFFER_BYTES
            buffer_size = max(_SMALLEST_BUFFER, total // len(sizes))
        # No pre_buffer and no threads: pyarrow's own threads would call into Python.
        return pq.ParquetFile(
            source,
            metadata=footer.metadata,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=self._verify,
        ).reader
