"""The bytes of one range of one version of an object, checked as they arrive."""

import re
from collections.abc import Callable
from typing import NoReturn

from ..errors import changed
from ..location import Status
from .failures import BadReplyError, FinalError

Sink = Callable[[int, memoryview], object]  # Takes bytes, and their offset in the object.

_CONTENT_RANGE = re.compile(r"\s*bytes[ =]\s*(\d{1,19})-(\d{1,19})/(\d{1,19}|\*)\s*", re.IGNORECASE)


def require_same(name: str, known: Status, found: Status) -> None:
    """Only what both of them state is compared."""
    if None not in (known.size, found.size) and known.size != found.size:
        raise changed(name, f"it had {known.size:,} bytes and now has {found.size:,}")
    versions = {status.version.removeprefix("W/") for status in (known, found)}
    if len(versions) > 1 and "" not in versions:
        raise changed(name, f"it was replaced, as its version {known.version!a} is now another")


class Transfer:
    """It lasts over all attempts, each of which goes on from `position`.

    Without `known` it is for the whole object, in whichever version answers first.
    """

    def __init__(
        self,
        name: str,
        sink: Sink,
        known: Status | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> None:
        self.name, self.known, self.position, self.stop = name, known, start, stop
        self.is_confirmed = True  # Whether every reply said which version it was of.
        self.range_was_ignored = False
        self.was_decoded = False  # From a Content-Encoding, so its length is not the stored one.
        self._sink = sink
        self._end: int | None = None  # Of the current reply, if that is stated.

    @property
    def is_unmeasured(self) -> bool:
        """Whether a whole file has come in a reply that did not say how long it is."""
        return self._end is None

    def measure(self, size: int | None) -> None:
        """Check such a reply against a size that was learnt otherwise."""
        if size not in (None, self.position):
            self._reject(f"a reply of {self.position:,} bytes where {size:,} were due")

    def headers(self) -> dict[str, str]:
        if self.known is None or self.stop is None:
            return {}
        headers = {"Range": f"bytes={self.position}-{self.stop - 1}"}
        if self.known.version.startswith('"'):  # A weak ETag or a date is no condition.
            headers["If-Match"] = self.known.version
        return headers

    def refused(self, status: int) -> None:
        """Raises if the status of a failed request means that the object has changed."""
        if self.known and status in (412, 416):
            how = "it was replaced" if status == 412 else "it has become shorter"
            raise FinalError(changed(self.name, how))

    def begin(
        self, partial: bool, content_range: str | None, length: int | None, version: str
    ) -> None:
        """Check a reply's headers. `partial` is for the status 206."""
        if self.known is None:
            self.position = 0
        self._resumed_at = self.position
        self._at, self._end, size = 0, length, length
        if content_range:
            if not (stated := _CONTENT_RANGE.fullmatch(content_range)):
                self._reject(f"a reply for the range {content_range[:80]!a}")
            self._at, self._end = int(stated[1]), int(stated[2]) + 1
            size = None if stated[3] == "*" else int(stated[3])
        elif partial:
            self._at, self._end, size = self.position, self.stop, None
        if self.known:
            self._check_version(self.known, Status(size, version))
            if not partial and not content_range:
                self._end = self.known.size
                self.range_was_ignored = (self.position, self.stop) != (0, self.known.size)
        elif size and version:  # Otherwise there is no safe way to go on in another reply.
            self.known, self.stop = Status(size, version), size
        elif (partial or content_range) and (size is None or (self._at, self._end) != (0, size)):
            self._reject("a part of the file where all of it was due")
        if self._end is not None and length not in (None, self._end - self._at):
            self._reject(f"a reply of {length:,} bytes where {self._end - self._at:,} were due")
        if self.known and self._end is not None and not self._at <= self.position < self._end:
            self._reject(f"a reply from byte {self._at:,} where byte {self.position:,} was due")

    def feed(self, chunk: bytes) -> bool:
        """Take the next bytes of the reply. False if no more of it is needed."""
        first, self._at = self._at, self._at + len(chunk)
        if self._end is not None and self._at > self._end:
            self._reject("a reply that is longer than it says")
        stop = self._at if self.stop is None else min(self._at, self.stop)
        if stop > self.position:
            try:
                self._sink(self.position, memoryview(chunk)[self.position - first : stop - first])
            except Exception as error:
                raise FinalError(error) from None
            self.position = stop
        return self.position != self.stop or self._end == self.stop

    def end(self) -> None:
        """The reply has ended in good order."""
        if self._end is not None and self._at < self._end:
            self._reject("a reply that is shorter than it says")
        if self.stop is not None and self.position < self.stop:
            raise BadReplyError("a reply with only the start of the range")

    def _check_version(self, known: Status, found: Status) -> None:
        # A server may answer HEAD with a date and GET with an ETag.
        if not found.version or known.version.endswith("GMT") != found.version.endswith("GMT"):
            found = Status(found.size)
            if known.version or found.size is None:
                self.is_confirmed = False
        try:
            require_same(self.name, known, found)
        except Exception as error:
            raise FinalError(error) from None

    def _reject(self, problem: str) -> NoReturn:
        self.position = self._resumed_at
        raise BadReplyError(problem)
