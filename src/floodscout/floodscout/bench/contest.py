"""The three modes on the same frames, turn and turn about."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from floodscout_core.frame import Image, Mask, size_of
from ttr_segmentation.network import Model
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.settings import SegmenterSettings

DENSE = "dense"
METHODS = {DENSE: "off", "paper": "paper", "auto": "auto"}
TURN_FRAMES = 10

T = TypeVar("T")


class Contest:
    """Takes turns of a few frames in rotating order, so that all meet the same machine.

    A turn of one frame would have each method start on processor caches that the others emptied,
    as it never does in use.
    """

    def __init__(self, settings: SegmenterSettings, model: Model) -> None:
        self._segmenters = {
            method: Segmenter(dataclasses.replace(settings, reuse=reuse), model=model)
            for method, reuse in METHODS.items()
        }
        self._size: tuple[int, int] | None = None
        self._order = list(METHODS)
        self._samples: dict[str, list[tuple[float, float]]] = {method: [] for method in METHODS}

    def run(
        self, frames: Iterable[tuple[Image, float | None, T]]
    ) -> Iterator[tuple[dict[str, Mask], T]]:
        """From each frame's image, time and tag to each method's mask, and the tag."""
        frames = iter(frames)
        for segmenter in self._segmenters.values():
            segmenter.reset()
        while turn := list(itertools.islice(frames, TURN_FRAMES)):
            if self._size != size_of(turn[0][0]):
                self._size = size_of(turn[0][0])
                for segmenter in self._segmenters.values():
                    segmenter.warm_up(self._size)
            masks: list[dict[str, Mask]] = [{} for _ in turn]
            self._order.append(self._order.pop(0))
            for method in self._order:
                segmenter = self._segmenters[method]
                for (image, time_s, _), by_method in zip(turn, masks, strict=True):
                    result = segmenter.segment(image, time_s)
                    self._samples[method].append((result.latency_ms, result.active_fraction))
                    by_method[method] = result.mask
            yield from zip(masks, (tag for *_, tag in turn), strict=True)

    def take_timings(self) -> dict[str, dict[str, Any]]:
        """Each method's figures since the last call."""
        samples = {method: np.array(values).T for method, values in self._samples.items()}
        self._samples = {method: [] for method in METHODS}
        return {
            method: {
                "method": method,
                "mean_ms": round(float(latency.mean()), 1),
                "p95_ms": round(float(np.percentile(latency, 95)), 1),
                "speed_up": round(float(samples[DENSE][0].mean() / latency.mean()), 2),
                "active_share": round(float(active.mean()), 3),
            }
            for method, (latency, active) in samples.items()
        }
