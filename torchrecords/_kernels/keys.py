"""The keys that records hold, and their kinds: the twin of `native/keys.c`."""

from .arrays import Buffer, Ints, view_of
from .examples import CONTEXT, FEATURE_LISTS, NO_KIND, features_in
from .wire import DELIMITED, MalformedError, Span, fields, submessages

Sighting = tuple[int, bytes, int]  # A section, a key, and a kind of list.


def find_keys(buffer: Buffer, starts: Ints, sizes: Ints) -> dict[Sighting, int] | int:
    """The first record that has each sighting, or the number of the first that is no Example.

    Every entry of a repeated key counts. One with no list in it has NO_KIND.
    """
    data = view_of(buffer)
    firsts: dict[Sighting, int] = {}
    for row, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
        try:
            for sighting in _sightings(data, (start, start + size)):
                firsts.setdefault(sighting, row)
        except MalformedError:
            return row
    return firsts


def _sightings(data: memoryview, record: Span) -> list[Sighting]:
    found: list[Sighting] = []
    foreign = False
    for section, wire_type, body in fields(data, record):
        if wire_type != DELIMITED or section not in (CONTEXT, FEATURE_LISTS):
            foreign = True
            continue
        for entry in submessages(data, body, 1):
            start, end = (submessages(data, entry, 1) or [(0, 0)])[-1]
            features = features_in(data, section, submessages(data, entry, 2))
            kinds = sorted({lists[-1][0] for lists in features if lists})
            found += [(section, bytes(data[start:end]), kind) for kind in kinds or [NO_KIND]]
    # Many other messages parse as an Example with no features.
    if foreign and all(kind == NO_KIND for _, _, kind in found):
        raise MalformedError
    return found
