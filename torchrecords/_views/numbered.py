"""The view at the bottom of `from_sequence`: each sample is its own number."""

from .._containers.records import Place
from .keys import Keys
from .obstacles import obstacle_to_splitting
from .protocol import Cost, Renumbering, Route, Settings, View
from .rows import Columns, Rows

# A shuffle's geometry follows from this, so it must be the same on every rank.
_SAMPLE_BYTES = 64 << 10


class Numbered(Renumbering):
    name = "from_sequence"
    is_one_to_one = False
    defers = False

    def __init__(self, label: str, length: int, wrapped: View | None) -> None:
        """`wrapped` is the view of the sequence, if that is a dataset of ours."""
        self._label, self._length, self._wrapped = label, length, wrapped

    def __len__(self) -> int:
        return self._length

    def identity(self, epoch: int) -> str:
        return f"sequence/1 {self._length} {self._label!a}"

    def settings(self, epoch: int) -> Settings:
        return {"view": self.name, "name": self._label, "samples": self._length}

    def cost(self) -> Cost:
        return Cost(_SAMPLE_BYTES)

    def obstacle_to_splitting(self, by: str | None) -> str | None:
        return None if self._wrapped is None else obstacle_to_splitting(self._wrapped, by)

    def route(self, keys: Keys) -> Route:
        return Route(keys, [])

    def assemble(self, route: Route, parts: list[Rows]) -> Columns:
        return Columns(route.keys.numbers, self, route.keys)

    def place(self, keys: Keys, row: int = 0) -> Place:
        return Place(self._label, int(keys.numbers[row]), 0)
