"""One pass over a tar archive: its runs of members with one key, and the damage between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._errors import CorruptRecordError
from .._kernels.frames import MAX_RECORD
from .._kernels.tar import BLOCK, MAX_HEADERS, Stop, has_its_checksum, padded, stated_size
from .base import remedy
from .contents import Damage
from .foreign import looks_like
from .records import Records
from .scanned import Scannable
from .tar_members import KEY, Members

END_MARKER = 2 * BLOCK
# Zeros after an end marker. Writers fill up a record of 10 KiB by default, and larger records are
# powers of two. So more zeros are padding only if the file's size is a multiple of such a record.
MAX_PADDING = 1 << 20

_CHUNK, _REMOTE_CHUNK, _SHORT_CHUNK = 256 << 10, 8 << 20, 32 << 10
MAGIC, MAGIC_AT = b"ustar", 257
_LONGEST_NAME_SHOWN = 200
_LEAVE_OUT = 'or pass on_corrupt="skip" to leave the sample out.'
_PROBLEMS = {
    Stop.BAD_CHECKSUM: "does not match its checksum",
    Stop.BAD_HEADER: "is malformed",
    Stop.LONG_HEADERS: f"takes more than {MAX_HEADERS:,} bytes, which is the limit",
}


@dataclass(slots=True)
class Run:
    """Neighbouring members with one key."""

    key: str
    start: int
    beside_damage: bool  # If so, some of its members may be lost.
    end: int = 0
    fields: set[str] = field(default_factory=set)
    repeated: str | None = None  # A field that it has twice.


def walk_archive(plain: Scannable, past_damage: bool) -> Iterator[Run | Damage]:
    """In order. Reads never go back before the first Damage, whose end needs `past_damage`."""
    return _Walk(plain, past_damage).pieces()


class _Walk:
    def __init__(self, plain: Scannable, past_damage: bool) -> None:
        self._plain, self._past_damage = plain, past_damage
        self._run: Run | None = None
        self._after_damage = self._after_marker = False
        self._last_name, self._last_end = "", 0  # Of the last member, and of its data.

    def pieces(self) -> Iterator[Run | Damage]:
        plain, position = self._plain, 0
        usual = chunk = _REMOTE_CHUNK if plain.remote else _CHUNK
        while True:
            data = plain.read(position, chunk)
            members = Members.of(Records.of([data]))
            yield from self._add(members, position)
            advance, why = members.stops[0].tolist()
            position += advance
            self._after_marker &= not advance
            if why == Stop.END:
                if advance:  # Between large members, short reads are faster.
                    chunk = _SHORT_CHUNK if advance > len(data) + usual else usual
                    continue
                if len(data) == chunk:
                    chunk = max(usual, 2 * chunk)
                    continue
                yield from self._damage(self._cut(position, data))
                return
            if why == Stop.ZEROS:
                end, is_last = _end_of_zeros(plain, position)
                damage = self._misplaced_zeros(position, end, is_last)
            else:
                problem = self._problem_with_header(Stop(why), position, data[advance:])
                end = _next_header(plain, position) if self._past_damage else position
                is_last = self._past_damage and end == plain.size
                damage = Damage(position, end, problem)
            yield from self._damage(damage) if damage else self._close()
            if is_last or (damage and not self._past_damage):
                return
            position, self._after_marker = end, not damage

    def _add(self, members: Members, offset: int) -> Iterator[Run | Damage]:
        if not len(members):
            return
        data_ends = members.data.starts + members.data.sizes
        starts, ends = members.headers + offset, data_ends + -data_ends % BLOCK + offset
        run = self._run
        for key, name, start, end in zip(
            members.keys(), members.fields(), starts.tolist(), ends.tolist(), strict=True
        ):
            if run is None or key != run.key:
                if run:
                    yield _checked(run)
                run = self._run = Run(key, start, self._after_damage)
                self._after_damage = False
            if name in run.fields or name == KEY:
                run.repeated = name
            run.fields.add(name)
            run.end = end
        self._last_name, self._last_end = members.name(-1), int(data_ends[-1]) + offset

    def _close(self) -> Iterator[Run | Damage]:
        run, self._run = self._run, None
        if run:
            yield _checked(run)

    def _damage(self, damage: Damage) -> Iterator[Run | Damage]:
        if self._run:
            self._run.beside_damage = True
        yield from self._close()
        self._after_damage = True
        yield damage

    def _cut(self, position: int, rest: bytes) -> Damage:
        """The file ends before the member at `position` has all its headers."""
        size, run = self._plain.size, self._run
        if run and self._last_end > size:
            self._run = None
            short = f"the file ends {self._last_end - size:,} bytes before the end of member"
            return Damage(run.start, size, f"{short} {self._last}. {remedy('truncated')}")
        if run:
            run.end = min(run.end, size)
        if self._after_marker:
            problem = (
                f"{len(rest):,} stray bytes follow the end of the archive. {remedy('damaged')}"
            )
        elif not position and (what := looks_like(self._plain.name, rest)):
            problem = f"this is not a tar archive. It looks like {what}."
        else:
            problem = f"the archive has no end marker{self._after}. {remedy('truncated')}"
        return Damage(min(position, size), size, problem)

    def _misplaced_zeros(self, start: int, end: int, is_last: bool) -> Damage | None:
        """None if they are an end marker and its padding."""
        count = end - start
        if count < END_MARKER and is_last:
            problem = f"the file ends inside the archive's end marker. {remedy('truncated')}"
        elif count < END_MARKER:
            problem = f"the header{self._after} is all zeros. {remedy('damaged')}"
        elif count > END_MARKER + max(MAX_PADDING, end & -end):
            zeros = f"there are {count:,} zero bytes{self._after}"
            problem = f"{zeros}, as an unfinished download leaves. {remedy('incomplete')}"
            if self._run:  # They may have begun inside its data, which has no checksum.
                start, self._run = self._run.start, None
        else:
            return None
        return Damage(start, end, problem)

    def _problem_with_header(self, why: Stop, position: int, data: bytes) -> str:
        name = self._plain.name
        if why is Stop.SPARSE:  # This is no damage, so it is never skipped.
            raise CorruptRecordError(
                f"the member{self._after} is stored as a sparse file, which is not supported. "
                "Extract the archive, and pack it again without --sparse.",
                name,
                offset=position,
            )
        if not position and why is Stop.BAD_CHECKSUM and (what := looks_like(name, data)):
            return f"this is not a tar archive. It looks like {what}."
        if self._after_marker:
            return f"what follows the end of the archive is no other archive. {remedy('damaged')}"
        state = "damaged" if position else "damaged or not a tar archive"
        return f"the header{self._after} {_PROBLEMS[why]}. {remedy(state)}"

    @property
    def _last(self) -> str:
        return quoted(self._last_name)

    @property
    def _after(self) -> str:
        return f" after member {self._last}" if self._last_name else ""


def quoted(name: str) -> str:
    """A member's name, short and safe to print."""
    return repr(name if len(name) <= _LONGEST_NAME_SHOWN else f"...{name[-_LONGEST_NAME_SHOWN:]}")


def _checked(run: Run) -> Run | Damage:
    if run.repeated is not None:
        problem = f"has the field {quoted(run.repeated)} twice. Give each sample its own key,"
    elif run.end - run.start > MAX_RECORD:
        problem = f"has more than {MAX_RECORD:,} bytes, which is the limit. Write smaller samples,"
    else:
        return run
    return Damage(run.start, run.end, f"sample {quoted(run.key)} {problem} {_LEAVE_OUT}")


def _end_of_zeros(plain: Scannable, position: int) -> tuple[int, bool]:
    """The start of the first block with another byte in it, or else the file's end and True."""
    chunk = _SHORT_CHUNK
    while data := plain.read(position, chunk):
        if (stored := np.frombuffer(data, np.uint8)).any():
            return position + int((stored != 0).argmax()) // BLOCK * BLOCK, False
        position += len(data)
        chunk = min(2 * chunk, _REMOTE_CHUNK)
    return position, True


def _next_header(plain: Scannable, start: int) -> int:
    """Where to go on after the damaged member at `start`, or the file's size.

    A member may itself be an archive, whose members must not be taken for the file's own. So the
    size in the damaged header is tried first, and a search comes second.
    """
    position = start
    for _ in range(MAX_HEADERS // BLOCK):
        header = plain.read(position, BLOCK)
        if len(header) < BLOCK or (size := stated_size(header)) is None:
            break
        position += BLOCK + padded(size)
        if position >= plain.size:
            break
        if header[156:157] not in b"LKxXg":  # Those only describe the member that follows.
            following = plain.read(position, END_MARKER)
            if following == bytes(END_MARKER) or is_header(following):
                return position
            break
    for offset in range(start + BLOCK, plain.size, _CHUNK):
        data, at = plain.read(offset, _CHUNK), MAGIC_AT
        while (at := data.find(MAGIC, at)) >= 0:
            block = at - at % BLOCK
            if at - block == MAGIC_AT and is_header(data[block : block + BLOCK]):
                return offset + block
            at += 1
    return plain.size


def is_header(data: bytes) -> bool:
    return len(data) >= BLOCK and has_its_checksum(data[:BLOCK])
