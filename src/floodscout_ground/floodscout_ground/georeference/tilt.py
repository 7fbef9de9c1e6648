"""Which pitch a picture's motion speaks for. At a wrong one, near and far ground move unalike."""

import numpy as np

from floodscout_ground.georeference.projection import Floats

PITCHES_DEG = np.arange(-110.0, -9.0, 2.0)
_LEAST_DOWN, _CLEARLY_WORSE = 0.02, 1.5


def misfits(old: Floats, new: Floats) -> Floats:
    """For each of PITCHES_DEG, how badly a move over level ground explains these pairs of rays.

    The rays go forward by 1, right and down the picture, and the misfit is in the picture.
    """
    tilts = np.radians(90 + PITCHES_DEG)[:, None]
    sines, cosines = np.sin(tilts), np.cos(tilts)
    downs = [np.maximum(cosines + rays[:, 2] * sines, _LEAST_DOWN) for rays in (old, new)]
    before, after = (
        (rays[:, 1] + 1j * (sines - rays[:, 2] * cosines)) / down
        for rays, down in zip((old, new), downs, strict=True)
    )
    weights = downs[1] ** 3 / (downs[1] ** 3).sum(1, keepdims=True)
    before -= (weights * before).sum(1, keepdims=True)
    middle = (weights * after).sum(1, keepdims=True)
    power = (weights * abs(before) ** 2).sum(1)
    factor = (weights * before.conj() * (after - middle)).sum(1) / power
    fitted = middle + factor[:, None] * before
    depths = np.maximum(fitted.imag * sines + cosines, _LEAST_DOWN)
    right, down = fitted.real / depths, (sines - fitted.imag * cosines) / depths
    return ((right - new[:, 1]) ** 2 + (down - new[:, 2]) ** 2).mean(1)


def likeliest_deg(total_misfits: Floats, given_deg: float) -> float:
    """The given pitch, unless another fits clearly better."""
    best = int(total_misfits.argmin())
    given_misfit = np.interp(given_deg, PITCHES_DEG, total_misfits)
    is_clear = given_misfit > _CLEARLY_WORSE * total_misfits[best]
    return float(PITCHES_DEG[best]) if is_clear else given_deg
