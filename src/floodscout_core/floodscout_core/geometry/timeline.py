"""Readings that come now and then, for any moment between them."""

import bisect
import math
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_KEPT = 1024


def blend_numbers(first: float, second: float, share: float) -> float:
    """Linear, from `first` at a share of 0 to `second` at 1."""
    return first + share * (second - first)


class Timeline(Generic[T]):
    """It blends across gaps of up to `gap_s`, and otherwise holds a reading for `hold_s`.

    A reading of None says that the value is lost, and nothing is blended or held across it.
    """

    def __init__(self, blend: Callable[[T, T, float], T], *, gap_s: float, hold_s: float) -> None:
        self._blend, self.gap_s, self._hold_s = blend, gap_s, hold_s
        self._times: deque[float] = deque(maxlen=_KEPT)
        self._values: deque[T | None] = deque(maxlen=_KEPT)

    @property
    def latest_s(self) -> float:
        """The time of the last reading, or minus infinity before the first."""
        return self._times[-1] if self._times else -math.inf

    def add(self, time_s: float, value: T | None) -> None:
        """When time runs backwards, as in a looping bag, what lay ahead is forgotten."""
        while time_s <= self.latest_s:
            self._times.pop()
            self._values.pop()
        self._times.append(time_s)
        self._values.append(value)

    def is_due(self, time_s: float, *, now_s: float) -> bool:
        """Whether a reading that is still to come could change `at(time_s)`."""
        return self.latest_s < time_s and max(time_s, now_s) - self.latest_s <= self.gap_s

    def at(self, time_s: float) -> T | None:
        """None where the value was lost, or no reading is near enough."""
        after = bisect.bisect_left(self._times, time_s)
        sides = range(max(after - 1, 0), min(after + 1, len(self._times)))
        times, values = [self._times[i] for i in sides], [self._values[i] for i in sides]
        if time_s in times:
            return values[times.index(time_s)]
        if len(sides) == 2 and times[1] - times[0] <= self.gap_s:
            first, second = values
            if first is None or second is None:
                return None
            return self._blend(first, second, (time_s - times[0]) / (times[1] - times[0]))
        near = (v for t, v in zip(times, values, strict=True) if abs(t - time_s) <= self._hold_s)
        return next(near, None)
