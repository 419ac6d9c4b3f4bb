"""Who may read a file that is derived from others: nobody who may not read all of those."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from .. import _platform
from .location import Location

_OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006


class Audience(NamedTuple):
    """The most that a file may allow. Its group's bits hold for the group `group` alone."""

    mode: int = _OWNER | _GROUP | _OTHERS
    group: int | None = None  # None where any group will do.

    def __and__(self, other: "Audience") -> "Audience":
        mode = self.mode & other.mode
        if None in (self.group, other.group) or self.group == other.group:
            return Audience(mode, other.group if self.group is None else self.group)
        return Audience(mode & _OWNER)


PRIVATE, EVERYBODY = Audience(_OWNER), Audience()


def audience_of(sources: Iterable[Location], folder: str) -> Audience:
    """For a file in `folder`. Who may read a remote or a missing source cannot be known."""
    shared = set(_folders_up_from(_platform.real_path(folder)))

    @cache
    def through(parent: str) -> Audience:
        """Who can get to a file in `parent`, of those who can get to `folder`."""
        audience = Audience()
        for above in set(_folders_up_from(_platform.real_path(parent))) - shared:
            audience &= _who_may(above, stat.S_IXOTH)
        return audience

    audience = Audience()
    for source in sources:
        if source.remote or not os.path.exists(source.address):
            return PRIVATE
        path = source.address
        path = _platform.real_path(path) if os.path.islink(path) else path
        audience &= _who_may(path, stat.S_IROTH) & through(os.path.dirname(path))
    return audience


def _folders_up_from(folder: str) -> Iterator[str]:
    yield folder
    while folder != (folder := os.path.dirname(folder)):
        yield folder


def _who_may(path: str, others_bit: int) -> Audience:
    try:
        status = os.stat(path)
    except FileNotFoundError:  # On Windows, a file that is being replaced is gone for a moment.
        return PRIVATE
    if not status.st_mode & others_bit << 3:
        return PRIVATE
    if status.st_mode & others_bit:
        return Audience()
    return PRIVATE if _platform.has_access_list(path) else Audience(_OWNER | _GROUP, status.st_gid)


def create(path: str, audience: Audience) -> None:
    """Make an empty file. At no moment can anybody else open it, and so read what comes later."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    os.close(os.open(path, flags, audience.mode))
    status = os.stat(path)  # The umask has had its say.
    if audience.group not in (None, status.st_gid):
        _platform.remove_file(path)
        os.close(os.open(path, flags, _OWNER))
        give(path, stat.S_IMODE(status.st_mode), audience.group)


def give(path: str, mode: int, group: int | None) -> None:
    """Set a file's group and mode. If the group cannot be set, its own gets no rights."""
    with suppress(OSError):  # Some file systems have no modes, and it may be another user's.
        descriptor = _platform.open_for_reading(path)
        try:
            if group is not None and group != os.fstat(descriptor).st_gid:
                with suppress(OSError):
                    _platform.set_group(descriptor, group)
                if os.fstat(descriptor).st_gid != group:
                    mode = mode & ~0o070 | (mode & 0o007) << 3
            _platform.set_mode(descriptor, mode)
        finally:
            os.close(descriptor)


def keep_mode(path: str, replaced: str, allowed: Audience) -> None:
    """Give a file the mode and group of the one that it replaces, as far as is `allowed`."""
    with suppress(FileNotFoundError):
        status = os.stat(replaced)
        mode = status.st_mode & (0o707 if _platform.has_access_list(replaced) else 0o777)
        if allowed.group not in (None, status.st_gid):
            allowed = PRIVATE
        give(path, mode & (allowed.mode | 0o111), status.st_gid)


def restrict(path: str, sources: Iterable[Location]) -> None:
    """Take away what a derived file allows beyond its sources, which may have been narrowed."""
    with suppress(FileNotFoundError):
        status = os.stat(path)
        if status.st_mode & (_GROUP | _OTHERS):
            allowed = audience_of(sources, os.path.dirname(path))
            mode = status.st_mode & allowed.mode
            if mode != status.st_mode & 0o666 or allowed.group not in (None, status.st_gid):
                give(path, mode, allowed.group)
