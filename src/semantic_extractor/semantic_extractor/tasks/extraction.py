"""One mask through a task's filter, with what that saved."""

import time
from functools import cached_property

import numpy as np

from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import UNKNOWN, ClassTable
from floodscout_link.codec.cost import link_bytes
from semantic_extractor.tasks.filters import Filter


class Extraction:
    """Bytes are counted only when they are asked for, since coding takes longer than filtering."""

    def __init__(self, task: Filter, mask: Mask, classes: ClassTable) -> None:
        started_s = time.perf_counter()
        self.source, self.result = mask, task.apply(mask, classes)
        self.filter_ms = 1000 * (time.perf_counter() - started_s)

    @property
    def kept_fraction(self) -> float:
        """The share of the picture that is not unknown."""
        return np.count_nonzero(self.result.mask != UNKNOWN) / self.result.mask.size

    @cached_property
    def bytes_before(self) -> int:
        """On the link, for the mask as it came."""
        return link_bytes(self.source)

    @cached_property
    def bytes_after(self) -> int:
        """On the link, for the filtered mask."""
        return link_bytes(self.result.mask)
