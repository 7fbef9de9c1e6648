"""A flight over the village, and what its camera sees. None of the map's geometry is used."""

import csv
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from math import cos, sin
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from floodscout.demo.village import HEIGHT_PX, METRES_PER_PX, WIDTH_PX, Village, degrees_of
from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.homography import Homography, Points, corners, project
from floodscout_core.geometry.pose import CameraAngles, Datum, Pose
from floodscout_core.images.frame import Image, Mask
from floodscout_core.masks.classes import UNKNOWN
from floodscout_core.storage.files import write_png
from floodscout_io.recordings.video_writer import VideoWriter

SIZE = 960, 540
FOCAL_PX = 640.0
RATE_HZ = 25.0
FRAMES = 150
_HOVER_S, _SPEED_M_S, _ALTITUDE_M = 1.0, 10.0, 60.0
_NOISE_LEVELS = 2.0
_village = lru_cache(1)(Village)


@dataclass(frozen=True, kw_only=True)
class CameraPose:
    """East, north and up are from the ground at the village's centre."""

    time_s: float
    east_m: float
    north_m: float
    up_m: float
    yaw_deg: float
    """Where the top of the picture points, clockwise from north."""
    pitch_deg: float = -90.0

    def on_earth(self) -> Pose:
        """In WGS 84, with the take-off on the village's ground."""
        latitude, longitude = degrees_of(self.east_m, self.north_m)
        return Pose(
            latitude_deg=latitude,
            longitude_deg=longitude,
            altitude_m=self.up_m,
            datum=Datum.HOME,
            above_home_m=self.up_m,
            angles=CameraAngles(yaw_deg=self.yaw_deg, pitch_deg=self.pitch_deg, roll_deg=0),
        )


def hover_and_curve(time_s: float) -> CameraPose:
    """With the camera straight down."""
    under_way_s = max(0.0, time_s - _HOVER_S)
    flown_m = _SPEED_M_S * (under_way_s - 0.5 * (1 - math.exp(-2 * under_way_s)))
    return CameraPose(
        time_s=time_s,
        east_m=-22 + flown_m,
        north_m=4 * math.sin(flown_m / 16) + 0.05 * math.sin(5 * time_s),
        up_m=_ALTITUDE_M,
        yaw_deg=0.2 * flown_m,
    )


class DemoFlight:
    """Beyond the village its picture repeats. The truth is unknown there, unless `is_endless`."""

    def __init__(
        self,
        seed: int = 0,
        *,
        path: Callable[[float], CameraPose] = hover_and_curve,
        size: tuple[int, int] = SIZE,
        is_endless: bool = False,
    ) -> None:
        self._seed, self._path, self._size, self.village = seed, path, size, _village(seed)
        self._border = cv2.BORDER_WRAP if is_endless else cv2.BORDER_CONSTANT
        self.camera = Camera(
            width=size[0],
            height=size[1],
            focal_px=(FOCAL_PX * size[0] / SIZE[0],) * 2,
            centre_px=((size[0] - 1) / 2, (size[1] - 1) / 2),
        )

    def pose(self, index: int) -> CameraPose:
        """Of the frame with that index, from 0 at RATE_HZ."""
        return self._path(index / RATE_HZ)

    def picture_to_village(self, index: int) -> Homography:
        """From a frame's pixels to those of the village's image."""
        pose, (cx, cy), focal = self.pose(index), self.camera.centre_px, self.camera.focal_px[0]
        yaw, tilt = math.radians(pose.yaw_deg), math.radians(90 + pose.pitch_deg)
        # A ray goes right, back and down, and then east, south and down.
        rays = np.array([[1, 0, -cx], [0, 1, -cy], [0, 0, focal]]) / focal
        tilted = np.array([[1, 0, 0], [0, cos(tilt), -sin(tilt)], [0, sin(tilt), cos(tilt)]])
        turned = np.array([[cos(yaw), -sin(yaw), 0], [sin(yaw), cos(yaw), 0], [0, 0, 1]])
        x = (WIDTH_PX - 1) / 2 + pose.east_m / METRES_PER_PX
        y = (HEIGHT_PX - 1) / 2 - pose.north_m / METRES_PER_PX
        if self._border == cv2.BORDER_WRAP:  # OpenCV's coordinates have 16 bits
            x, y = x % WIDTH_PX, y % HEIGHT_PX
        up = pose.up_m / METRES_PER_PX
        return np.array([[up, 0, x], [0, up, y], [0, 0, 1]]) @ turned @ tilted @ rays

    def outline(self, index: int) -> Points:
        """Of a frame, in the village's pixels."""
        return project(self.picture_to_village(index), corners(*self._size))

    def true_mask(self, index: int) -> Mask:
        """In FloodNet's ids, at the frame's size."""
        return self._warp(self.village.truth, index, cv2.INTER_NEAREST, self._border)

    def render(self, index: int) -> tuple[Image, Mask]:
        """A frame with sensor noise, and its true mask."""
        image = self._warp(self.village.image, index, cv2.INTER_LINEAR, cv2.BORDER_WRAP)
        noise = np.random.default_rng([self._seed, index]).standard_normal(image.shape, np.float32)
        return cv2.add(image, _NOISE_LEVELS * noise, dtype=cv2.CV_8U), self.true_mask(index)

    def _warp(self, source: Image, index: int, blending: int, border: int) -> Image:
        warp, flags = self.picture_to_village(index), blending | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(source, warp, self._size, None, flags, border, UNKNOWN)

    def save(self, folder: Path) -> Path:
        """Write the video with its true masks, poses and camera. Returns the video's path."""
        (folder / "true_masks").mkdir(parents=True, exist_ok=True)
        camera = {
            "format_version": 1,
            "synthetic": True,
            "size_px": SIZE,
            "focal_px": FOCAL_PX,
            "centre_px": [(side - 1) / 2 for side in SIZE],
            "pitch_deg": -90,
        }
        (folder / "camera.json").write_text(json.dumps(camera, indent=2) + "\n")
        with (folder / "poses.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, [field.name for field in fields(CameraPose)])
            table.writeheader()
            table.writerows(asdict(self.pose(index)) for index in range(FRAMES))
        path = folder / "flight.mp4"
        video = VideoWriter(path, size=SIZE, rate_hz=RATE_HZ, crf=20)
        for index in tqdm(range(FRAMES), "render", unit="frame"):
            image, truth = self.render(index)
            video.write(image, index / RATE_HZ)
            write_png(folder / "true_masks" / f"{index:06d}.png", truth)
        video.close()
        return path
