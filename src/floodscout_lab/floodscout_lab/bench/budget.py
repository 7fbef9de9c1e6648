"""How well a frame-time budget is held, alone and beside a process that takes a core."""

import contextlib
import itertools
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from floodscout_core.images.frame import Frame, size_of
from floodscout_lab.bench.methods import Ours
from ttr_segmentation.networks.network import Model
from ttr_segmentation.reuse.budget import TOLERANCE
from ttr_segmentation.settings import SegmenterSettings

_SHARES_OF_DENSE = 0.1, 0.5, 0.75, 1.0
_MOST_FRAMES, _TIMED_DENSE_FRAMES = 150, 15


def hold_budgets(
    settings: SegmenterSettings, model: Model, clips: Iterable[Iterable[Frame]]
) -> Iterator[dict[str, Any]]:
    """The other process starts a third of the way into each clip. A first frame does not count."""
    dense = Ours(settings, model, reuse="off").segmenter
    subject = Ours(settings, model, reuse="auto").segmenter
    seen: dict[tuple[float, bool], list[tuple[float, ...]]] = {}
    for clip in clips:
        frames = list(itertools.islice(clip, _MOST_FRAMES))
        timed = (dense.segment(frame.image).latency_ms for frame in frames[:_TIMED_DENSE_FRAMES])
        dense_ms = float(np.median(list(timed)))
        for share, is_crowded in itertools.product(_SHARES_OF_DENSE, (False, True)):
            subject.adjust(budget_ms=share * dense_ms)
            subject.warm_up(size_of(frames[0].image))
            subject.segment(frames[0].image, frames[0].time_s)
            with contextlib.ExitStack() as stack:
                for index, frame in enumerate(frames[1:]):
                    if is_crowded and index == len(frames) // 3:
                        stack.enter_context(_busy_process())
                    result = subject.segment(frame.image, frame.time_s)
                    is_held = result.latency_ms <= TOLERANCE * share * dense_ms
                    facts = result.budget_is_unreachable, result.active_fraction, result.tiling.tau
                    seen.setdefault((share, is_crowded), []).append((is_held, *facts))
    for (share, is_crowded), samples in seen.items():
        names = "frames_held", "called_unreachable", "active_share", "mean_tau"
        means = dict(zip(names, np.mean(samples, 0).round(3).tolist(), strict=True))
        yield {"budget_over_dense": share, "a_core_taken": is_crowded} | means


@contextlib.contextmanager
def _busy_process() -> Iterator[None]:
    """It ends with its parent, however that ends."""
    spin = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(10**5))"
    with subprocess.Popen([sys.executable, "-S", "-c", spin, str(os.getpid())]) as process:
        try:
            yield
        finally:
            process.kill()
