"""Where each source of a mixture stands: for a state, and from one after a change."""

import numpy as np

from .._kernels.arrays import Ints
from .._order.draws import Draws
from .._order.progress import Handover, Progress, Source
from .._order.rounds import Rounds
from .._order.state import Data, Saved, damaged, difference, other_data
from .._views.protocol import View, digest


class Sources:
    """The sources of a view that has draws: an advancing mixture, or a map of one."""

    def __init__(self, view: View, draws: Draws) -> None:
        self.has_seeded_map = False
        while view.children[0].draws() is draws:
            self.has_seeded_map |= view.seed is not None
            view = view.children[0]
        self._views, self._draws = view.children, draws

    def draws_from(self, progress: Progress) -> tuple[Draws, Ints | None]:
        """The draws from there on, and the part that each source must finish first."""
        handover = handover_before(progress)
        if handover is None:
            return self._draws, None
        known = {source.name: source for source in handover.sources}
        sources = [known[name] for name in self._draws.names]
        counts, blocks = np.array([(source.draws, source.block) for source in sources]).T
        parts = np.array([source.part or (source.draws, source.draws, 1, 0) for source in sources])
        return self._draws.continued(handover.epoch, handover.position, counts, blocks), parts.T

    def standing(self, progress: Progress, rounds: Rounds | None) -> tuple[Source, ...]:
        draws, unfinished = self.draws_from(progress)
        counts = draws.in_epoch(progress.epoch).counts(progress.position).tolist()
        if rounds is not None:
            unfinished = rounds.parts_at(progress.position)
        parts = [()] * len(counts) if unfinished is None else unfinished.T.tolist()
        columns = draws.names, self._digests(), counts, draws.blocks.tolist(), parts
        own = tuple(
            Source(name, data, count, block, tuple(part) if part and count < part[1] else ())
            for name, data, count, block, part in zip(*columns, strict=True)
        )
        handover = handover_before(progress)
        earlier = handover.sources if handover else ()
        return own + tuple(source for source in earlier if source.name not in draws.names)

    def handed_over(self, saved: Saved, own: Data) -> Progress:
        """The progress from which the sources go on under today's weights, and new ones begin."""
        self._require_same_data(saved.sources)
        _require_changeable(saved, own)
        self._require_possible(saved.sources)
        names = {source.name for source in saved.sources}
        columns = self._draws.names, self._digests(), self._draws.blocks.tolist()
        added = tuple(
            Source(name, data, 0, block)
            for name, data, block in zip(*columns, strict=True)
            if name not in names
        )
        progress, size = saved.progress, own.records  # By default it changes with the sources.
        position = size if progress.is_over else min(progress.position, size)
        handover = Handover(progress.epoch, position, saved.sources + added)
        run = progress.run._replace(handover=handover)
        return progress._replace(size=size, position=position, run=run)

    def _require_same_data(self, saved: tuple[Source, ...]) -> None:
        """Refuses a source that would repeat or miss records if it went on from its saved count."""
        own = dict(zip(self._draws.names, self._digests(), strict=True))
        for source in saved:
            if own.get(source.name, source.data) != source.data:
                raise other_data(
                    f"source {source.name!r} has other files, or other views of them. New shards "
                    "can come in as a new source, under a new name"
                )
        names = {source.name for source in saved}
        added = {data: name for name, data in own.items() if name not in names}
        for source in saved:
            if source.name not in own and source.data in added:
                raise other_data(
                    f"source {source.name!r} is now named {added[source.data]!r}, and would start "
                    "again under that name"
                )

    def _require_possible(self, saved: tuple[Source, ...]) -> None:
        sizes = dict(zip(self._draws.names, self._draws.sizes.tolist(), strict=True))
        for name, _, draws, block, part in (source for source in saved if source.name in sizes):
            spans_passes = part and part[0] // sizes[name] != (part[1] - 1) // sizes[name]
            if spans_passes or block > sizes[name] or draws > self._draws.most:
                raise damaged(f"the numbers of source {name!r} do not fit together")

    def _digests(self) -> list[str]:
        return [digest(source, 0) for source in self._views]


def _require_changeable(saved: Saved, own: Data) -> None:
    """Both lists of views end with the mixture, as maps have no settings."""
    old, new = (data.views[-1] if data.views else {} for data in (saved.data, own))
    if old.get("seed") != new["seed"]:
        raise other_data(f"its MixedDataset had seed={old.get('seed')}, and this has {new['seed']}")
    if not new["named"]:
        raise other_data(
            f"{difference(saved.data, own)}. Only a mixture of named sources can change in a run: "
            'pass the datasets as a dict, with the names "0", "1" and so on for those of a list'
        )


def handover_before(progress: Progress) -> Handover | None:
    """None also where `set_epoch` has gone back past the handover."""
    handover = progress.run.handover
    if handover and (handover.epoch, handover.position) <= (progress.epoch, progress.position):
        return handover
    return None
