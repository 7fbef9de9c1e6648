"""Which masks are picked, and which of those must reach the ground for it to be covered."""

from floodscout_link.sender.observation import Observation

_LEAST_OVERLAP = 0.5
_COVERED_SHARE = 0.98
_LEAST_GAP_S, _LONGEST_GAP_S = 0.2, 10.0


class Coverage:
    """The newest pick is always needed. It is let go once its neighbours show all of its ground."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._due_s = interval_s, 0.0
        self._kept: Observation | None = None
        self._last: Observation | None = None
        self._kept_s = self._last_s = 0.0

    def wants(self, view: Observation, now_s: float) -> bool:
        """One in each interval, and more when the ground passes quickly."""
        if now_s >= self._due_s or not self._last:
            return True
        is_tracked = view.motion_to(self._last) is not None
        is_soon = now_s - self._last_s < _LEAST_GAP_S
        return is_tracked and not is_soon and view.overlap(self._last) < _LEAST_OVERLAP

    def pick(self, view: Observation, now_s: float) -> bool:
        """Returns whether the pick before this one is now spare."""
        last, kept = self._last, self._kept
        is_spare = bool(
            last
            and kept
            and last.metadata == kept.metadata
            and now_s - self._kept_s <= _LONGEST_GAP_S
            and view.overlap(kept) >= _LEAST_OVERLAP
            and (last.seen_by(kept) | last.seen_by(view)).mean() >= _COVERED_SHARE
        )
        if not is_spare:
            self._kept, self._kept_s = last, self._last_s
        self._last, self._last_s = view, now_s
        is_on_time = 0 <= now_s - self._due_s < self._interval_s / 2
        self._due_s = (self._due_s if is_on_time else now_s) + self._interval_s
        return is_spare
