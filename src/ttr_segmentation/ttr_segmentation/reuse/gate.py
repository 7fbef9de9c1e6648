"""Which tiles have changed.

`PaperGate` is Algorithm 1 of Temporal Token Reuse, to the letter. It has two faults: it forgets
slow drift, since it compares with the frame before, and the cosine of raw RGB is near 1 for any
two smooth tiles, whatever their brightness. `centred_similarity` has neither when it is given
the pixels as last computed.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.frame import Image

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


def centred_similarity(current: Image, reference: Image, block_px: int) -> NDArray[np.float32]:
    """The cosine of each block, centred on the reference's mean colour and given one more axis.

    Centring takes out what all blocks share. The constant axis of `CONTRAST_FLOOR` turns a change
    of brightness into an angle, and keeps the noise of plain blocks from looking like change.
    """
    height, width, _ = reference.shape
    grid = width // block_px, height // block_px

    def block_mean(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return cv2.resize(values, grid, interpolation=cv2.INTER_AREA)

    now, then = current.astype(np.float32), reference.astype(np.float32)
    centre = cv2.resize(block_mean(then), (width, height), interpolation=cv2.INTER_NEAREST)
    now -= centre
    then -= centre
    dot, now_square, then_square = (
        block_mean(product).mean(2) + CONTRAST_FLOOR**2
        for product in (now * then, now * now, then * then)
    )
    cosine: NDArray[np.float32] = np.minimum(dot / np.sqrt(now_square * then_square), 1)
    return cosine
