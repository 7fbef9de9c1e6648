"""Holding a time for each frame, by the clock."""

from collections import deque

import numpy as np

from ttr_segmentation.reuse.strategy import Tiling

TOLERANCE = 1.1
_RECENT_FRAMES, _QUANTILE, _MOST_MISSES = 40, 0.96, 4
_SHARE_OF_ANY_PASS = 0.1
"""Roughly what a pass costs before its first tile. An error in it only slows the settling."""
_FIRST_SHARE = 0.1


class Budget:
    """Plans by the dearest recent passes, so it backs off in two frames and recovers in forty."""

    def __init__(self) -> None:
        self._overheads_ms: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._whole_passes_ms: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._misses: deque[bool] = deque(maxlen=_RECENT_FRAMES)

    @property
    def is_unreachable(self) -> bool:
        """Recent frames went over it with no more work than keeps the mask from going stale."""
        return sum(self._misses) > _MOST_MISSES

    def affordable_share(self, budget_ms: float) -> float | None:
        """Of the tiles, in the next frame. None without a budget."""
        if not budget_ms:
            return None
        if not self._whole_passes_ms:
            return _FIRST_SHARE
        spare_ms = budget_ms - _quantile(self._overheads_ms, 0.5)
        share = spare_ms / _quantile(self._whole_passes_ms, _QUANTILE) - _SHARE_OF_ANY_PASS
        return min(max(share, 0.0), 1.0)

    def spend(
        self, budget_ms: float, tiling: Tiling, *, latency_ms: float, overhead_ms: float
    ) -> None:
        """`overhead_ms` is the part of the latency that no choice of tiles changes."""
        self._overheads_ms.append(overhead_ms)
        if count := np.count_nonzero(tiling.active):
            pass_ms = max(latency_ms - _quantile(self._overheads_ms, 0.5), 1e-3)
            self._whole_passes_ms.append(
                pass_ms / (count / tiling.active.size + _SHARE_OF_ANY_PASS)
            )
        self._misses.append(tiling.is_forced and latency_ms > TOLERANCE * budget_ms > 0)


def _quantile(values: deque[float], share: float) -> float:
    return sorted(values)[int(share * len(values))]
