"""Finding what belongs to a mask among messages that come on topics of their own."""

from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Companions(Generic[T]):
    def __init__(self, *, within_s: float) -> None:
        self._within_s = within_s
        self._recent: deque[tuple[float, T]] = deque(maxlen=256)

    def add(self, time_s: float, value: T) -> None:
        self._recent.appendleft((time_s, value))

    def nearest(self, time_s: float) -> T | None:
        """Of those as near, the last to come."""
        found = min(self._recent, key=lambda entry: abs(entry[0] - time_s), default=None)
        return found[1] if found and abs(found[0] - time_s) <= self._within_s else None
