"""Containers in which each record is one range of bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import CorruptRecordError, RecordError, RowError, at_record
from .._kernels.arrays import Allocator, Bytes, Ints, offsets_of
from .._kernels.frames import FRAMING, MAX_RECORD
from .._storage import Ranges, gather
from .base import Container
from .contents import OpenFile
from .records import Records
from .request import Request


@dataclass(frozen=True)
class RangeContainer(Container):
    """Subclasses leave `read` alone: among very many files, it is done without opening them."""

    def unwrap(self, buffer: Bytes, starts: Ints, sizes: Ints) -> Records:
        """The payloads of extents that lie back to back in `buffer`. A bad one raises RowError."""
        return Records(buffer, starts, sizes)

    def boundaries_in(self, data: bytes) -> Ints | None:
        """Where each record of a whole plain file starts, and then its end; None if in any doubt.

        Among very many tiny files, this takes a sixth of the time of opening each one's index.
        """
        return None

    def read(self, files: Sequence[OpenFile], request: Request, allocate: Allocator) -> Records:
        stored = read_extents(self, files, request, allocate)
        return self.unwrap(stored.buffer, stored.starts, stored.sizes)


def read_extents(
    container: Container, files: Sequence[OpenFile], request: Request, allocate: Allocator
) -> Records:
    """The extents as they are stored, back to back in the order asked."""
    which, storages, file_sizes, directories = request.which, [], [], []
    for file in files:
        storages.append(file.storage)
        file_sizes.append(file.storage.size)
        directories.append(file.contents.directory)
    starts, sizes = container.extents(directories, which, request.local)
    # Nothing is allocated from a damaged index. Unsigned, a negative number is huge.
    room = np.array(file_sizes)[which] - sizes
    wild = (sizes.view(np.uint64) > MAX_RECORD + FRAMING) | (starts < 0) | (starts > room)
    if wild.any():
        problem = "the index puts it outside the file. Run `torchrecords index --force`."
        raise RowError(int(request.as_asked(wild).argmax()), problem, CorruptRecordError)
    asked_sizes = request.as_asked(sizes)
    targets = offsets_of(asked_sizes)[:-1]
    try:
        buffer = gather(storages, Ranges(which, starts, sizes, request.as_read(targets)), allocate)
    except RecordError as error:  # Storage knows the file and the byte, but not the record.
        in_file = np.array([storage.name == error.path for storage in storages])[which]
        row = int((in_file & (starts + sizes > (error.offset or 0))).argmax())
        raise at_record(error, int(request.local[row]), int(starts[row])) from None
    return Records(buffer, targets, asked_sizes)
