"""The camera's motion, as one homography a frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.geometry.homography import Homography, corners, inverse, project, rescaled
from floodscout_core.images.frame import Image
from ttr_segmentation.reuse.gate import CELL_PX, centred_similarity

_MAX_POINTS, _MIN_POINTS = 72, 10
_MIN_INLIER_SHARE = 0.3
_KEYFRAME_LIFE = 10
_INLIER_PX = 0.7
_MIN_SPREAD = 0.3  # of the picture: points closer together cannot tell perspective
_MAX_JUMP = 0.35  # of the picture's longer side, in one frame
_MOST_CHAINED = np.array([[16, 16, 1e5], [16, 16, 1e5], [1, 1, 16]])
_RETRY_FRAMES = 16
_STILL_SIMILARITY, _CUT_SIMILARITY, _CUT_SHARE = 0.995, 0.95, 0.5


class TrackingView:
    """A frame at working resolution, with the smaller copies that tracking and gating share."""

    def __init__(self, image: Image) -> None:
        self.image = image
        half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        self.grey = cv2.cvtColor(half, cv2.COLOR_RGB2GRAY)
        quarter = cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        # Blurred, so that a shift by part of a pixel does not look like change.
        self.thumbnail = cv2.GaussianBlur(quarter, (3, 3), 0)


class Tracker:
    """Lucas-Kanade tracks and RANSAC against a keyframe, which drifts less than frame to frame."""

    def __init__(self) -> None:
        self._previous: TrackingView | None = None
        self._keyframe = np.empty((0, 0), np.uint8)
        self._points = np.empty((0, 2), np.float32)
        self._from_keyframe = self._velocity = np.eye(3)
        self._life = self._losses = 0
        self._is_predictable = False

    def track(self, view: TrackingView) -> Homography | None:
        """From the previous frame's working pixels to this one's. None at a cut or when lost."""
        previous, self._previous = self._previous, view
        if previous is None:
            return None
        # Failing is dear. While it goes on, pictures that look unalike are tried now and then.
        skips = self._losses > 1 and self._losses % _RETRY_FRAMES
        if skips and _is_cut(centred_similarity(view.thumbnail, previous.thumbnail, np.eye(3))):
            self._losses += 1
            return None
        if self._is_predictable and not self._life:
            self._start(previous.grey, shrink=2)
        step = self._follow(view.grey, levels=1) if self._is_predictable else None
        if step is None:
            self._start(previous.grey, shrink=1)
            step = self._follow(view.grey, levels=3)
        motion = np.eye(3) if step is None else rescaled(step, 2, 2)
        back = rescaled(inverse(motion), 1 / CELL_PX, 1 / CELL_PX)
        similarity = centred_similarity(view.thumbnail, previous.thumbnail, back)
        # A picture with nothing to track may be standing still; captions track across a cut.
        if (step is None and similarity.min() < _STILL_SIMILARITY) or _is_cut(similarity):
            self._is_predictable, self._velocity, self._losses = False, np.eye(3), self._losses + 1
            return None
        self._losses = 0
        return motion

    def _start(self, grey: NDArray[np.uint8], *, shrink: int) -> None:
        """Corners are found sooner in a smaller copy, but fine ones are missed."""
        small = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        spacing = np.sqrt(small.size / _MAX_POINTS) * 0.6
        found = cv2.goodFeaturesToTrack(small, _MAX_POINTS, 0.005, spacing)
        self._points = np.empty((0, 2), np.float32) if found is None else shrink * found[:, 0]
        self._keyframe, self._from_keyframe, self._life = grey, np.eye(3), _KEYFRAME_LIFE

    def _follow(self, grey: NDArray[np.uint8], *, levels: int) -> Homography | None:
        """The step since the previous frame, in the pixels of `grey`.

        While the last step predicts this one, few `levels` of the pyramid are enough.
        """
        self._is_predictable = False
        if len(self._points) < _MIN_POINTS:
            return None
        guess = project(self._velocity @ self._from_keyframe, self._points).astype(np.float32)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self._keyframe,
            grey,
            self._points,
            guess,
            winSize=(11, 11),
            maxLevel=levels,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        kept = found[:, 0] == 1
        fitted, inliers = _fit(self._points[kept], moved[kept], grey.size)
        if fitted is None or inliers < max(_MIN_POINTS, _MIN_INLIER_SHARE * len(self._points)):
            return None
        step: Homography = fitted @ inverse(self._from_keyframe)
        outline = corners(grey.shape[1], grey.shape[0])
        if not abs(project(step, outline) - outline).max() < _MAX_JUMP * max(grey.shape):
            return None
        self._from_keyframe, self._velocity = fitted, step
        self._life, self._is_predictable = self._life - 1, 2 * inliers > len(self._points)
        return step


class MotionChain:
    """The motion since the last reset."""

    def __init__(self) -> None:
        self.homography: Homography = np.eye(3)
        self.reset_count = 0

    def reset(self) -> None:
        self.homography, self.reset_count = np.eye(3), self.reset_count + 1

    def advance(self, step: Homography) -> None:
        """In oblique flight the product grows exponentially, so it resets while still accurate."""
        chained = step @ self.homography
        self.homography = chained = chained / np.cbrt(cv2.determinant(chained))
        if not (abs(chained) <= _MOST_CHAINED).all():
            self.reset()


def _is_cut(similarity: NDArray[np.float32]) -> bool:
    return np.count_nonzero(similarity < _CUT_SIMILARITY) > _CUT_SHARE * similarity.size


def _fit(
    start: NDArray[np.float32], end: NDArray[np.float32], area: int
) -> tuple[Homography | None, int]:
    if len(start) < _MIN_POINTS:
        return None, 0
    homography, inliers = cv2.findHomography(start, end, cv2.RHO, _INLIER_PX, maxIters=300)
    if homography is not None and np.count_nonzero(inliers) >= _MIN_POINTS:
        spread = cv2.contourArea(cv2.convexHull(start[inliers[:, 0] == 1]))
        if spread >= _MIN_SPREAD * area:
            return homography, np.count_nonzero(inliers)
    similarity, inliers = cv2.estimateAffinePartial2D(
        start, end, ransacReprojThreshold=_INLIER_PX, maxIters=150
    )
    if similarity is None:
        return None, 0
    return np.vstack([similarity, (0, 0, 1)]), np.count_nonzero(inliers)
