"""The hidden folder in which a save keeps its finished shards, and where its ranks meet.

A shard is finished once it has a receipt. The receipts stay when the shards get their names, so
that a later `resume=True` finds nothing to do.
"""

import io
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._catalog.sidecars import sidecar_location
from .._kernels.arrays import Array, narrowed
from .._schemas.decoder import Path
from .._storage import (
    Audience,
    Location,
    exists,
    made_once,
    move,
    open_file,
    publishing,
    read_whole,
    remove,
    remove_quietly,
)
from .draft import Draft
from .fields import Field, Fields

_PARTS = "data", "index", "lengths"
_MISSING = FileNotFoundError, PermissionError  # S3 says the second without the right to list.


class Receipt(NamedTuple):
    fingerprint: str
    fields: Fields | None  # None if the shard has no records.


class Workspace:
    def __init__(self, stem: Location, audience: Audience) -> None:
        self.folder, self._audience = sidecar_location(stem, "", "save", None), audience

    def part(self, shard: int, kind: str) -> Location:
        return self.folder.joined(f"{shard:05d}.{kind}")

    def read(self, name: str) -> Any:
        """A note, or None."""
        with suppress(*_MISSING, ValueError):
            return json.loads(read_whole(self.folder.joined(name)))
        return None

    def write(self, name: str, note: Any) -> None:
        target = self.folder.joined(name)
        with publishing(target, [], allowed=self._audience) as draft, open(draft, "w") as out:
            json.dump(note, out)

    def begin(self, plan: str, shards: int, resume: bool) -> None:
        """Forget an earlier save's shards, unless this one resumes it."""
        earlier = self.read("plan") or {"plan": None, "shards": 0}
        if not resume or earlier["plan"] != plan:
            # One write voids all the receipts, so no kill can leave some of them in force.
            self.write("plan", {"plan": plan, "shards": shards, "attempt": os.urandom(8).hex()})
            self.tidy(earlier["shards"], (*_PARTS, "receipt"))

    @made_once
    def _attempt(self) -> str:
        """The receipts that count have this. It is read once `begin` has run on some rank."""
        return str((self.read("plan") or {}).get("attempt"))

    def new_draft(self, shard: int, compression: str) -> Draft:
        target, name = self.part(shard, "data"), f".{shard:05d}"
        if target.remote:  # The temporary folder is everybody's.
            name = f".torchrecords-{os.urandom(16).hex()}"
        else:  # What a kill has left.
            remove_quietly([self.folder.joined(name + end) for end in (".tmp", ".index.tmp")])
        return Draft(target, name, compression, self._audience)

    def keep(
        self, shard: int, draft: Draft, fields: Fields | None, lengths: Mapping[Path, list[int]]
    ) -> None:
        """Take a finished draft."""
        remove(self.part(shard, "receipt"))
        arrays = {f"/{'/'.join(path)}": narrowed(np.array(own)) for path, own in lengths.items()}
        with publishing(self.part(shard, "lengths"), [draft.data]) as path, open(path, "wb") as out:
            np.savez(out, **arrays)  # type: ignore[arg-type]
        move(draft.index, self.part(shard, "index"))
        move(draft.data, self.part(shard, "data"))
        listed = None if fields is None else [[path, *field] for path, field in fields.items()]
        note = {"attempt": self._attempt, "fingerprint": draft.fingerprint, "fields": listed}
        self.write(f"{shard:05d}.receipt", note)

    def receipt(self, shard: int) -> Receipt | None:
        note = self.read(f"{shard:05d}.receipt")
        if not note or note["attempt"] != self._attempt:
            return None
        if note["fields"] is None:
            return Receipt(note["fingerprint"], None)
        fields = {tuple(path): Field(name, tuple(shape)) for path, name, shape in note["fields"]}
        return Receipt(note["fingerprint"], fields)

    def is_finished(self, shard: int, target: Location) -> bool:
        """Whether the shard is here, or has been given its name."""
        if receipt := self.receipt(shard):
            for place in (self.part(shard, "data"), target):
                with suppress(*_MISSING):
                    return open_file(place).fingerprint == receipt.fingerprint
        return False

    def lengths(self, shard: int) -> dict[str, Array]:
        """By stored key. There are none once they have been put beside the shard."""
        with suppress(*_MISSING):
            arrays = np.load(io.BytesIO(read_whole(self.part(shard, "lengths"))))
            return {name[1:]: arrays[name] for name in arrays.files}
        return {}

    def unnamed(self, shard: int, kind: str) -> Location | None:
        """A part of a finished shard, unless it has been given its name."""
        with suppress(*_MISSING):
            return self.part(shard, kind) if exists(self.part(shard, kind)) else None
        return None

    def tidy(self, shards: int, kinds: Sequence[str] = _PARTS) -> None:
        remove_quietly([self.part(shard, kind) for kind in kinds for shard in range(shards)])
