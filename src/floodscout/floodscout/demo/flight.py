"""A short flight over the village with the camera straight down: a hover, then a curve east."""

import csv
import json
import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from floodscout.demo.village import HEIGHT_PX, METRES_PER_PX, WIDTH_PX, Village
from floodscout_core.files import write_png
from floodscout_core.frame import Image, Mask
from floodscout_core.geometry import Homography
from floodscout_io.video_writer import VideoWriter

SIZE = 960, 540
FOCAL_PX = 640.0
RATE_HZ = 25.0
FRAMES = 150
_HOVER_S, _SPEED_M_S, _ALTITUDE_M = 1.0, 10.0, 60.0
_NOISE_LEVELS = 2.0


@dataclass(frozen=True, kw_only=True)
class CameraPose:
    """East, north and up are from the ground at the village's centre."""

    time_s: float
    east_m: float
    north_m: float
    up_m: float
    yaw_deg: float
    """Where the top of the picture points, clockwise from north."""


class Flight:
    def __init__(self, seed: int = 0) -> None:
        self._seed, self._village = seed, Village(seed)

    def pose(self, index: int) -> CameraPose:
        time_s = index / RATE_HZ
        under_way_s = max(0.0, time_s - _HOVER_S)
        flown_m = _SPEED_M_S * (under_way_s - 0.5 * (1 - math.exp(-2 * under_way_s)))
        return CameraPose(
            time_s=time_s,
            east_m=-22 + flown_m,
            north_m=4 * math.sin(flown_m / 16) + 0.05 * math.sin(5 * time_s),
            up_m=_ALTITUDE_M,
            yaw_deg=0.2 * flown_m,
        )

    def picture_to_village(self, index: int) -> Homography:
        """From a frame's pixels to those of the village's image."""
        pose = self.pose(index)
        scale, yaw = pose.up_m / FOCAL_PX / METRES_PER_PX, math.radians(pose.yaw_deg)
        turn = scale * np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
        below = (np.array([WIDTH_PX, HEIGHT_PX]) - 1) / 2
        below += np.array([pose.east_m, -pose.north_m]) / METRES_PER_PX
        homography = np.eye(3)
        homography[:2, :2], homography[:2, 2] = turn, below - turn @ (np.array(SIZE) - 1) / 2
        return homography

    def render(self, index: int) -> tuple[Image, Mask]:
        """A frame with sensor noise, and its true mask."""
        warp, inverse = self.picture_to_village(index)[:2], cv2.WARP_INVERSE_MAP
        image = cv2.warpAffine(self._village.image, warp, SIZE, flags=cv2.INTER_LINEAR | inverse)
        truth = cv2.warpAffine(self._village.truth, warp, SIZE, flags=cv2.INTER_NEAREST | inverse)
        noise = np.random.default_rng([self._seed, index]).standard_normal(image.shape, np.float32)
        return cv2.add(image, _NOISE_LEVELS * noise, dtype=cv2.CV_8U), truth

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
