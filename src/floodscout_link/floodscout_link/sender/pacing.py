"""The byte cap. Flight telemetry shares the radio, so it holds in every second, not on average."""

from collections import deque

from floodscout_core.errors import InputError
from floodscout_link.settings import MIN_PACKET_BYTES

_WINDOW_S = 1.02
"""A second, and the time between deciding to send and sending."""
_SLACK_S = 0.1
_USUAL_HEAD_BYTES = 60


class Pacer:
    """Time starts at zero. The first second is left free, since a run before may have used it."""

    def __init__(self, cap_bytes_s: int) -> None:
        self._cap = self._in_window = cap_bytes_s
        self._sent = deque([(0.0, cap_bytes_s)])
        self._spaced_s = 0.0

    def take(self, size_bytes: int, now_s: float) -> bool:
        """Whether so many bytes may go now. They are spaced out, for radios' small buffers."""
        while self._sent and now_s - self._sent[0][0] > _WINDOW_S:
            self._in_window -= self._sent.popleft()[1]
        if now_s < self._spaced_s or self._in_window + size_bytes > self._cap:
            return False
        self._sent.append((now_s, size_bytes))
        self._in_window += size_bytes
        self._spaced_s = max(self._spaced_s, now_s - _SLACK_S) + size_bytes / self._cap
        return True


def fitting_packet_bytes(cap_bytes_s: int, *, largest: int, overhead_bytes: int) -> int:
    """The size that gets most through. One just over half of the cap would waste the other half."""
    fewest = max(1, cap_bytes_s // (largest + overhead_bytes))
    sizes = {n: min(largest, cap_bytes_s // n - overhead_bytes) for n in (fewest, fewest + 1)}
    counts = [count for count, size in sizes.items() if size >= MIN_PACKET_BYTES]
    if not counts:
        raise InputError(
            f"cap_bytes_s is {cap_bytes_s}, less than one packet: "
            f"give at least {MIN_PACKET_BYTES + overhead_bytes}"
        )
    return sizes[max(counts, key=lambda count: count * (sizes[count] - _USUAL_HEAD_BYTES))]
