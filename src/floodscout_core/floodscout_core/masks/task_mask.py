"""A mask that says what it holds, and what it lacks."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import ClassTable


@dataclass(frozen=True, kw_only=True)
class Task:
    """The filter that made a mask, and the ids that it keeps wherever they were seen."""

    name: str
    preserves: tuple[int, ...]
    saw_all: bool = False
    """The filter was given the whole picture, so its 255s are ground that it saw and left out."""
    weights: str = ""
    """A learned filter's fingerprint, by which its own ground model knows its masks."""


UNHEARD_TASK = Task(name="", preserves=())
"""Stands for the task of a mask whose description has not arrived."""


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, kw_only=True)
class TaskMask:
    mask: Mask
    classes: ClassTable | None = None
    task: Task | None = None
    """None for a segmenter's own mask, which preserves every class."""
    lost: tuple[Rectangle, ...] = ()
    """What did not arrive."""
    coarse_grid: tuple[int, int] | None = None
    """Set if some of it arrived in less detail than the drone had."""

    def task_if_resent(self) -> Task | None:
        """A link carries no earlier losses, and the mask must not then pass for a whole one."""
        if self.coarse_grid:  # small things of any class may have vanished
            return Task(name=self.task.name if self.task else "coarse copy", preserves=())
        return replace(self.task, saw_all=False) if self.task and self.lost else self.task


def rectangles(region: NDArray[np.bool_]) -> tuple[Rectangle, ...]:
    """They cover it exactly, and do not overlap. Equal rows share theirs."""
    tops = [0, *(np.flatnonzero((region[1:] != region[:-1]).any(1)) + 1).tolist(), len(region)]
    found = []
    for top, bottom in itertools.pairwise(tops):
        ends = np.flatnonzero(np.diff(region[top], prepend=False, append=False)).reshape(-1, 2)
        found += [Rectangle(left, top, right - left, bottom - top) for left, right in ends.tolist()]
    return tuple(found)
