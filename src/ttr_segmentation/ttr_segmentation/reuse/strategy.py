"""What the three ways to segment a sequence have in common, and the one without reuse."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from floodscout_core.frame import Image, Mask
from floodscout_core.geometry import Homography
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.addresses import grid_shape
from ttr_segmentation.engine.program import Program
from ttr_segmentation.engine.whole import WholeProgram
from ttr_segmentation.reuse.motion import View
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.working_image import normalise


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """What was computed for one frame."""

    active: NDArray[np.bool_]
    """(rows, columns): the tiles that were recomputed."""
    active_fraction: float
    """Their share of the tiles in view."""
    oldest_frames: int = 0
    """The age of the oldest tile in view."""
    to_working: Homography = field(default_factory=lambda: np.eye(3))
    """From the grid's pixels to the working image's."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A frame at working resolution. The last two fields are set when motion is tracked."""

    image: Image
    elapsed_s: float
    view: View | None = None
    motion: Homography | None = None
    """From the previous frame's pixels to this one's. None at a cut, or when tracking is lost."""


class Strategy(Protocol):
    """Segments frames of one size."""

    def segment(self, frame: Observation, settings: SegmenterSettings) -> tuple[Mask, Tiling]: ...

    def reset(self) -> None:
        """Reuse nothing from the frames so far."""

    def fill_caches(self) -> None:
        """Do now the copying that the next sparse pass would start with."""


class NoReuse:
    def __init__(self, program: Program | WholeProgram, decoder: Decoder) -> None:
        self._program, self._decoder = program, decoder

    def segment(self, frame: Observation, settings: SegmenterSettings) -> tuple[Mask, Tiling]:
        mask = self._decoder.picture(self._program.run(to_tensor(frame.image[None])))
        return mask, all_active(mask.shape, settings.tile_px)

    def reset(self) -> None:
        pass

    fill_caches = reset


def all_active(shape: tuple[int, ...], tile_px: int) -> Tiling:
    return Tiling(active=np.ones(grid_shape(shape, tile_px), bool), active_fraction=1.0)


def to_tensor(images: Image) -> torch.Tensor:
    """RGB (N, H, W, 3) to the network's input."""
    return torch.from_numpy(normalise(images))


def tiled(array: NDArray[Any], side: int) -> NDArray[Any]:
    """A view (rows, columns, side, side, ...) of a contiguous array (H, W, ...)."""
    height, width, *rest = array.shape
    return array.reshape(height // side, side, width // side, side, *rest).swapaxes(1, 2)
