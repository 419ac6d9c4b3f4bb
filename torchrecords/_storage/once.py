"""A lazy attribute with no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class made_once(Generic[_T]):
    """As `cached_property`, which before Python 3.12 holds one lock for all instances.

    Requests would queue behind that, and a fork could inherit it held. Here racing threads may each
    make a value, and all get the first.
    """

    def __init__(self, make: Callable[[Any], _T]) -> None:
        self._make = make

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _T = vars(instance).setdefault(self._make.__name__, self._make(instance))
        return value
