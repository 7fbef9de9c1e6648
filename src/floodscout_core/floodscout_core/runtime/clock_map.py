"""Another device's clock, in terms of ours."""

import math
from collections import deque

_WINDOW_S, _RESTART_S = 10.0, 2.0


class ClockMap:
    """Of the last seconds' messages, the one that came soonest sets the offset.

    So queues and jitter on the way do not move a reading's time, though the least delay does.
    """

    def __init__(self) -> None:
        self._offsets: deque[tuple[float, float]] = deque()  # by arrival, and rising
        self._theirs_s = -math.inf

    def local_s(self, theirs_s: float, *, arrival_s: float) -> float:
        """A message's own time on the clock of `arrival_s`. Give it each in order of arrival."""
        offsets, offset_s = self._offsets, arrival_s - theirs_s
        if theirs_s < self._theirs_s - _RESTART_S:
            offsets.clear()
        self._theirs_s = theirs_s
        while offsets and offsets[-1][1] >= offset_s:
            offsets.pop()
        offsets.append((arrival_s, offset_s))
        while abs(arrival_s - offsets[0][0]) > _WINDOW_S:
            offsets.popleft()
        return theirs_s + offsets[0][1]
