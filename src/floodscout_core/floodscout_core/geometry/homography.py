"""Homographies on pixel coordinates, with (0, 0) at the centre of the top left pixel."""

import functools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Homography = NDArray[np.float64]
Points = NDArray[Any]
"""(N, 2) of floats: x and y."""


def translation(x: float, y: float) -> Homography:
    """It moves points right by `x` and down by `y` pixels."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def inverse(homography: Homography) -> Homography:
    """NumPy's would wake its BLAS threads, which then spin on the cores that torch needs."""
    return cv2.invert(homography)[1]


def resizing(x: float, y: float) -> Homography:
    """From a picture to its copy resized by the factors `x` and `y`."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def rescaled(homography: Homography, x: float, y: float) -> Homography:
    """The same motion between pictures resized by the factors `x` and `y`."""
    there, back = _resizings(x, y)
    return there @ homography @ back


@functools.lru_cache(maxsize=16)
def _resizings(x: float, y: float) -> tuple[Homography, Homography]:
    return resizing(x, y), resizing(1 / x, 1 / y)


def project(homography: Homography, points: Points) -> Points:
    """Where the homography takes the points. Those behind the camera are not told apart."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def corners(width: int, height: int, inset: float = 0.0) -> Points:
    """The corner pixels, clockwise from the top left, each moved `inset` pixels inwards."""
    right, bottom = width - 1 - inset, height - 1 - inset
    return np.array([[inset, inset], [right, inset], [right, bottom], [inset, bottom]])
