"""The ranks of a save, which agree through notes in its workspace.

They need no process group, whose collectives would time out while the slowest rank finishes. Each
note carries a number that was drawn for this run, so none that a killed run has left can count.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from .._arguments import ambient_rank
from .._errors import printable
from .._storage import remove_quietly
from .workspace import Workspace

_T = TypeVar("_T")

_MEETING_SECONDS = 600.0
_LONGEST_PAUSE = 2.0


class Ranks:
    def __init__(self, workspace: Workspace) -> None:
        self.rank, self.count = ambient_rank()
        self._workspace = workspace
        self._own = self._run = os.urandom(8).hex()  # Rank 0's number names the run.

    def meet(self, plan: str, prepare: Callable[[], None]) -> None:
        """Return once every rank has come with the same plan, and rank 0 has prepared."""
        if self.count == 1:
            prepare()
        elif self.rank == 0:
            self._gather(plan, prepare)
        else:
            self._join(plan)

    def wait_for(self, look: Callable[[], _T | None], deadline: float | None = None) -> _T:
        """What `look` gives once it gives something, unless another rank fails first."""
        pause = 0.01
        while (found := look()) is None:
            if (failure := self._workspace.read("failure")) and failure["run"] == self._run:
                raise RuntimeError(f"Rank {failure['rank']} failed to save: see its own error.")
            if deadline and time.monotonic() > deadline:
                raise TimeoutError(
                    f"Not all {self.count} ranks came to {printable(self._workspace.folder.name)} "
                    f"within {_MEETING_SECONDS:.0f} s. Call save on every rank, with one path on "
                    "storage that they share. To write from one rank alone, use TFRecordWriter."
                )
            time.sleep(pause := min(1.5 * pause, _LONGEST_PAUSE))
        return found

    def finish(self, conclude: Callable[[], None]) -> None:
        """Return once rank 0 has concluded."""
        workspace = self._workspace
        if self.rank != 0:
            self.wait_for(lambda: workspace.read("concluded") == self._run or None)
            return
        if self.count > 1:
            for rank in range(1, self.count):
                self._wait_for_note(f"done-{rank}")
        conclude()
        if self.count > 1:
            workspace.write("concluded", self._run)
            notes = (f"{kind}-{rank}" for kind in ("here", "done") for rank in range(1, self.count))
            remove_quietly(list(map(workspace.folder.joined, ("call", *notes))))

    def report_done(self) -> None:
        if self.rank != 0:
            self._workspace.write(f"done-{self.rank}", {"run": self._run})

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """So that the others do not wait for ever."""
        try:
            yield
        except Exception:
            if self.count > 1:
                with suppress(OSError):
                    if (self._workspace.read("failure") or {}).get("run") != self._run:
                        self._workspace.write("failure", {"run": self._run, "rank": self.rank})
            raise

    def _gather(self, plan: str, prepare: Callable[[], None]) -> None:
        deadline = time.monotonic() + _MEETING_SECONDS
        self._workspace.write("call", {"run": self._run, "answered": []})
        answers = [self._wait_for_note(f"here-{rank}", deadline) for rank in range(1, self.count)]
        for rank, answer in enumerate(answers, 1):
            if answer["plan"] != plan:
                raise ValueError(
                    f"Rank {rank} saves another dataset than rank 0, or with other arguments. Give "
                    "every rank the whole dataset: save shares it out."
                )
        prepare()
        self._workspace.write("call", {"run": self._run, "answered": [a["own"] for a in answers]})

    def _join(self, plan: str) -> None:
        def answer() -> bool | None:
            call = self._workspace.read("call")
            if call and self._own in call["answered"]:
                return True
            is_open = call and not call["answered"]
            failure = self._workspace.read("failure") or {}
            if is_open and call["run"] not in (self._run, failure.get("run")):
                self._run = call["run"]
                note = {"run": self._run, "own": self._own, "plan": plan}
                self._workspace.write(f"here-{self.rank}", note)
            return None

        self.wait_for(answer, time.monotonic() + _MEETING_SECONDS)

    def _wait_for_note(self, name: str, deadline: float | None = None) -> dict[str, str]:
        def look() -> dict[str, str] | None:
            note: dict[str, str] | None = self._workspace.read(name)
            return note if note and note["run"] == self._run else None

        return self.wait_for(look, deadline)
