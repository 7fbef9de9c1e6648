"""Which tiles have changed.

`PaperGate` is Algorithm 1 of Temporal Token Reuse, to the letter. It has two faults: it forgets
slow drift, since it compares with the frame before, and the cosine of raw RGB is near 1 for any
two smooth tiles, whatever their brightness. `centred_similarity` has neither when it is given
the pixels as last computed.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from floodscout_core.geometry.homography import Homography
from floodscout_core.images.frame import Image
from floodscout_core.runtime import compiling

CELL_PX = 4
"""Working pixels along one pixel of a thumbnail."""
BLOCK_PX = 32
"""Change is judged in blocks of this side, so that a small event is not averaged away."""
SUMS = 10
CONTRAST_FLOOR = 48.0
"""In grey levels. At tau 0.99, a plain block may change by 7 levels before it is recomputed."""


class PaperGate:
    def __init__(self) -> None:
        self._previous: tuple[NDArray[np.float32], NDArray[np.float32]] | None = None

    def active(self, patches: Image, tau: float) -> NDArray[np.bool_]:
        """Which of the patches (N, ...) have a cosine of at most `tau` with the previous ones."""
        vectors = patches.reshape(len(patches), -1).astype(np.float32)
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        previous, self._previous = self._previous, (vectors, norms)
        if previous is None:
            return np.ones(len(patches), bool)
        lengths = norms * previous[1]
        # The paper leaves black patches undefined. Two of them are alike, and unlike any other.
        cosine = (norms == previous[1]).astype(np.float32)
        np.divide(np.einsum("ij,ij->i", vectors, previous[0]), lengths, cosine, where=lengths > 0)
        return np.minimum(cosine, 1) <= tau


@compiling.kernel
def centred_similarity(current: Image, reference: Image, motion: Homography) -> NDArray[np.float32]:
    """Of two thumbnails, block by block. `motion` is from the current one's pixels to the other's.

    It is the cosine, centred on the reference's mean colour and given one more axis. Centring
    takes out what all blocks share. The constant axis of `CONTRAST_FLOOR` turns a change of
    brightness into an angle, and keeps the noise of plain blocks from looking like change.
    """
    (height, width, _), side = current.shape, BLOCK_PX // CELL_PX
    sums = np.zeros((height // side, width // side, SUMS), np.float32)
    for y in range(1, height, 3):
        for x in range(1, width, 3):
            u, v = project_point(motion, x, y)
            if 0 <= u <= width - 1 and 0 <= v <= height - 1:
                add_pair(sums, y // side, x // side, sample(current, x, y), sample(reference, u, v))
    return cosines(sums)


@njit(inline="always", error_model="numpy")
def project_point(homography: Homography, x: float, y: float) -> tuple[float, float]:
    h = homography
    scale = 1 / (h[2, 0] * x + h[2, 1] * y + h[2, 2])
    u, v = h[0, 0] * x + h[0, 1] * y + h[0, 2], h[1, 0] * x + h[1, 1] * y + h[1, 2]
    return u * scale, v * scale


@njit(forceinline=True)
def sample(thumbnail: Image, x: float, y: float) -> Any:
    """The colour at a point, less mid grey, which keeps sums of squares small."""
    height, width, _ = thumbnail.shape
    x, y = min(max(x, 0.0), width - 1.001), min(max(y, 0.0), height - 1.001)
    left, top, one = np.uintp(x), np.uintp(y), np.uintp(1)
    along, down = np.float32(x - left), np.float32(y - top)

    def level(channel: int) -> Any:
        a = np.float32(thumbnail[top, left, channel])
        b = np.float32(thumbnail[top, left + one, channel])
        c = np.float32(thumbnail[top + one, left, channel])
        d = np.float32(thumbnail[top + one, left + one, channel])
        above, below = a + along * (b - a), c + along * (d - c)
        return above + down * (below - above) - np.float32(128)

    return level(0), level(1), level(2)


@njit(forceinline=True)
def add_pair(sums: NDArray[np.float32], row: Any, column: Any, now: Any, then: Any) -> None:
    """The sums are a count, each colour then and now, and the three products."""
    sums[row, column, 0] += np.float32(1)
    for channel in range(3):
        sums[row, column, 1 + channel] += then[channel]
        sums[row, column, 4 + channel] += now[channel]
    sums[row, column, 7] += then[0] * then[0] + then[1] * then[1] + then[2] * then[2]
    sums[row, column, 8] += then[0] * now[0] + then[1] * now[1] + then[2] * now[2]
    sums[row, column, 9] += now[0] * now[0] + now[1] * now[1] + now[2] * now[2]


@compiling.kernel
def cosines(sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each block's similarity, from the sums of `add_pair`. It is 1 for a block with none."""
    found = np.ones(sums.shape[:2], np.float32)
    for row, column in np.ndindex(found.shape):
        count, cross, square = np.float64(sums[row, column, 0]), 0.0, 0.0
        if count:
            for channel in range(3):
                centre = sums[row, column, 1 + channel] / count
                cross += centre * sums[row, column, 4 + channel] / count
                square += centre * centre
            floor = 3 * CONTRAST_FLOOR**2
            then = sums[row, column, 7] / count - square + floor
            both = sums[row, column, 8] / count - cross + floor
            now = sums[row, column, 9] / count - 2 * cross + square + floor
            found[row, column] = min(1.0, both / np.sqrt(then * now))
    return found
