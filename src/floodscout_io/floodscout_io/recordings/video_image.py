"""A video's decoded picture, upright and as RGB of any size."""

from functools import cached_property
from typing import Any, cast

import av
import numpy as np

from floodscout_core.images.frame import Image, LazyImage
from floodscout_core.images.scaling import halvings
from floodscout_core.images.yuv import Plane, YuvImage

# FFmpeg's numbers. It takes a colour space that is not stated for BT.601.
BT709, BT601, _OTHER_BT601, _UNSTATED = 1, 6, 5, 2
LIMITED_RANGE, FULL_RANGE = 1, 2


def planes_of(picture: av.VideoFrame) -> tuple[Plane, Plane, Plane]:
    """Views of the Y, U and V of an 8-bit picture, without the padding of their rows."""
    y, u, v = (
        np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in picture.planes
    )
    return y, u, v


class Orientation:
    """The quarter turns and mirroring of a picture's display matrix."""

    def __init__(self, picture: av.VideoFrame) -> None:
        matrix: Any = picture.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5]
        self._transposed = abs(b) > abs(a)
        down, right = (b, c) if self._transposed else (d, a)
        self._flips = np.s_[:: -1 if down < 0 else 1, :: -1 if right < 0 else 1]
        self.is_upright = not self._transposed and min(down, right) >= 0

    def size(self, width: int, height: int) -> tuple[int, int]:
        """From stored to upright, or back."""
        return (height, width) if self._transposed else (width, height)

    def upright(self, image: Image) -> Image:
        """A contiguous array, which is a copy unless it is upright already."""
        turned = image.swapaxes(0, 1) if self._transposed else image
        return np.ascontiguousarray(turned[self._flips])


class VideoImage(LazyImage):
    """It holds the codec's own buffers, and converts nothing until it is asked."""

    def __init__(self, picture: av.VideoFrame, orientation: Orientation) -> None:
        self._picture, self._orientation = picture, orientation

    @property
    def shape(self) -> tuple[int, int, int]:
        width, height = self._orientation.size(self._picture.width, self._picture.height)
        return height, width, 3

    def rgb(self) -> Image:
        return self._upright(self._picture)

    def reduced(self, size: tuple[int, int]) -> Image:
        width, height = self._picture.width, self._picture.height
        if not (times := halvings((width, height), self._orientation.size(*size))):
            return self.rgb()
        if yuv := self._stored_yuv:
            return self._orientation.upright(yuv.reduced(self._orientation.size(*size)))
        return self._upright(
            self._picture.reformat(width >> times, height >> times, "rgb24", interpolation="AREA")
        )

    def yuv(self) -> YuvImage | None:
        return self._stored_yuv if self._orientation.is_upright else None

    def _upright(self, picture: av.VideoFrame) -> Image:
        return self._orientation.upright(np.asarray(picture.to_ndarray(format="rgb24"), np.uint8))

    @cached_property
    def _stored_yuv(self) -> YuvImage | None:
        picture, layout = self._picture, self._picture.format.name
        if (
            layout not in ("yuv420p", "yuvj420p")
            or picture.colorspace not in (BT709, BT601, _OTHER_BT601, _UNSTATED)
            or picture.width % 2
            or picture.height % 2
        ):
            return None
        return YuvImage(
            planes=planes_of(picture),
            is_bt709=picture.colorspace == BT709,
            is_full_range=layout == "yuvj420p" or picture.color_range == FULL_RANGE,
        )
