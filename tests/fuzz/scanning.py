"""What must hold for a container's scan of any bytes."""

import io
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from tests.fuzz.support import in_memory
from torchrecords._containers.scanned import Bounds, Findings, damage_in
from torchrecords._errors import CorruptRecordError


def scanned(container, data):
    """The (start, end) of each record and of each damaged range, and the file's directory."""
    spools, plain, last = defaultdict(io.BytesIO), in_memory(data), SimpleNamespace(offset=0)

    def read(offset, size):
        assert container.skip_damage or offset >= last.offset, "a read went back"
        last.offset = offset
        return data[offset : offset + size]

    plain.read, found = read, Findings("fuzz", spools, container.skip_damage)
    try:
        container.scan(plain, found)
    except CorruptRecordError as error:
        assert str(error).isprintable()
        return None
    found.close()
    sections = {name: np.frombuffer(spool.getvalue(), np.uint8) for name, spool in spools.items()}
    bounds = Bounds.of(sections)
    starts, sizes = bounds.extents(np.arange(found.count))
    records = list(zip(starts.tolist(), (starts + sizes).tolist(), strict=True))
    damage = [damage[:2] for damage in damage_in(sections)]
    edges = [0, *(edge for piece in sorted(records + damage) for edge in piece), len(data)]
    assert edges == sorted(edges)
    return SimpleNamespace(records=records, damage=damage, directory=bounds)
