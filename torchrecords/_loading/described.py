"""What a state records of the data, so that it can say what differs from other data."""

from collections.abc import Iterator
from itertools import islice, takewhile

from .._order.state import Data
from .._views.protocol import View, descendants, digest

_MOST_VIEWS = 12  # Keeps a state small. Those beneath count only towards the digest.


def described(view: View, epoch: int) -> Data:
    """For the epochs up to `epoch`."""
    settings = (inner.settings(epoch) for inner in _from_the_top(view))
    with_arguments = (own for own in settings if len(own) > 1)  # A map, say, is free to change.
    return Data(len(view), digest(view, epoch), list(islice(with_arguments, _MOST_VIEWS))[::-1])


def _from_the_top(view: View) -> Iterator[View]:
    """Without the sources of an advancing mixture, which a state lists apart."""
    draws = view.draws()
    if draws is None:
        return descendants(view)
    return takewhile(lambda inner: inner.draws() is draws, descendants(view))
