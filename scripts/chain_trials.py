"""Measures the launched suite: python scripts/chain_trials.py age|transport|restart|soak CLIP

It needs a sourced workspace with `ros2 launch`. The camera is a best-effort publisher with DDS's
default settings, in a process of its own, which also plays the part of MAVROS.
Further arguments go to onboard.launch.py.
"""

import argparse
import contextlib
import functools
import itertools
import json
import math
import multiprocessing
import os
import random
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rclpy
from floodscout_msgs.msg import CameraPose, Sparsity
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image, Imu, NavSatFix, TimeReference
from std_msgs.msg import Float64, Header

from floodscout_core.messages.from_msg import stamp_s
from floodscout_core.ros.messages import image_message
from floodscout_io.recordings.footage import open_footage

COMPILING_S, WARM_UP_S, SAMPLE_S, POLL_S = 300, 300, 300, 2
KILLS = 5
SPEED_M_S, HEIGHT_M, FOV_DEG = 10.0, 100.0, 80
READY = "segmenting|filtering|gridding|recording|sending by|receiving by|taking poses"


def played(clip: Path, width: int) -> Iterator[Any]:
    """The clip's first frames, back and forth."""
    frames = itertools.islice(open_footage(clip), 100)
    images = [
        image_message(cv2.resize(f.image, (width, width * 9 // 16)), Header()) for f in frames
    ]
    return itertools.cycle(images + images[-2:0:-1])


def flown_over(clip: Path, width: int, rate_hz: float) -> Iterator[Any]:
    """The clip's first frame, mirrored without end, as the ground under the flight."""
    height = width * 9 // 16
    first = cv2.resize(next(iter(open_footage(clip))).image, (width, height))
    ground = np.vstack([first, first[::-1], first])
    step_px = SPEED_M_S / rate_hz * width / (2 * HEIGHT_M * math.tan(math.radians(FOV_DEG / 2)))
    for count in itertools.count():
        top = round(-count * step_px) % (2 * height)
        yield image_message(ground[top : top + height], Header())


def drone(options: argparse.Namespace, sent: Any) -> None:
    """A camera's driver, and MAVROS on a flight due north."""
    clip, width, rate_hz = options.clip, options.width, options.rate_hz
    images = flown_over(clip, width, rate_hz) if options.trial == "soak" else played(clip, width)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("driver")
    publisher = functools.cache(
        lambda topic, kind: node.create_publisher(kind, topic, qos_profile_sensor_data)
    )
    north = Quaternion(w=math.sqrt(0.5), z=math.sqrt(0.5))
    start_s = time.time()
    for count, image in enumerate(images):
        time.sleep(max(0, start_s + count / rate_hz - time.time()))
        image.header = header = Header(stamp=node.get_clock().now().to_msg())
        publisher("image", Image).publish(image)
        sent.value = count + 1
        if count % max(round(rate_hz / 10), 1):
            continue
        north_m = SPEED_M_S * count / rate_hz
        local = Pose(position=Point(y=north_m, z=HEIGHT_M), orientation=north)
        for topic, message in {
            "global_position/global": NavSatFix(
                header=header, latitude=1 + north_m / 110_575, longitude=-30.0, altitude=HEIGHT_M
            ),
            "global_position/rel_alt": Float64(data=HEIGHT_M),
            "local_position/pose": PoseStamped(header=header, pose=local),
            "imu/data": Imu(header=header, orientation=north),
            "time_reference": TimeReference(header=header, time_ref=header.stamp),
        }.items():
            publisher(f"mavros/{topic}", type(message)).publish(message)


class Trial:
    def __init__(self, log: Path, sent: Any, options: argparse.Namespace) -> None:
        self.rate_hz, self.page = options.rate_hz, f"http://127.0.0.1:{options.port}"
        self.log, self.sent, self.node = log, sent, rclpy.create_node("trial")
        self.seen_s, self._heard_s = 0.0, time.time() + COMPILING_S
        self.node.create_subscription(CameraPose, "ground/drone_1/pose", self._see, 5)

    def _see(self, pose: Any) -> None:
        self._heard_s = time.time()
        self.seen_s = stamp_s(pose.header) if pose.has_fix else self.seen_s

    def until(self, condition: Callable[[], Any]) -> None:
        while not condition():
            rclpy.spin_once(self.node, timeout_sec=0.05)
            if time.time() > self._heard_s + 30:
                raise SystemExit(f"nothing reaches the ground:\n{self.log.read_text()}")

    def wait(self, duration_s: float) -> None:
        end_s = time.time() + duration_s
        self.until(lambda: time.time() > end_s)

    def pids(self) -> dict[str, int]:
        found = re.findall(r"\[(\w+)-\d+]: process started with pid \[(\d+)", self.log.read_text())
        return {name: int(pid) for name, pid in found}

    def age(self, seconds: float) -> None:
        ages, reports = [], []
        self.node.create_subscription(
            Image, "segmentation/mask", lambda m: ages.append(time.time() - stamp_s(m.header)), 5
        )
        self.node.create_subscription(Sparsity, "segmentation/sparsity", reports.append, 50)
        before = self.sent.value
        self.wait(seconds)
        frame_ms = np.mean(times_ms := [report.latency_ms for report in reports])
        print(
            f"{len(ages)} masks of {self.sent.value - before} images; the model takes "
            f"{frame_ms:.1f} ms ({np.percentile(times_ms, 95):.0f} at the 95th percentile); "
            f"age {1e3 * np.median(ages):.0f} ms, and "
            f"{1e3 * np.percentile(ages, 95):.0f} at the 95th percentile, "
            f"against {2 * frame_ms + 30:.0f}"
        )

    def transport(self, seconds: float) -> None:
        reports: list[Any] = []
        self.node.create_subscription(Sparsity, "segmentation/sparsity", reports.append, 1000)
        self.wait(seconds)
        first, last = reports[0], reports[-1]
        stamps = [stamp_s(report.header) for report in reports]
        print(
            f"{len(reports) - 1 + last.frames_dropped - first.frames_dropped} images arrived of "
            f"{round((stamps[-1] - stamps[0]) * self.rate_hz)}"
        )

    def restart(self, seconds: float) -> None:
        times = defaultdict(list)
        for _, name in itertools.product(range(KILLS), self.pids()):
            times[name].append(self._kill(name))
            self.wait(random.uniform(2, 3))  # out of step with the sender
        for name, each in times.items():
            ready_s, recovered_s = np.transpose(each)
            print(
                f"{name}: ready {np.median(ready_s):.1f} s after the kill, and newer ground with "
                f"its pose after {np.median(recovered_s):.1f} s "
                f"({recovered_s.min():.1f} to {recovered_s.max():.1f})"
            )

    def _kill(self, name: str) -> tuple[float, float]:
        """Seconds until the node is ready again, and until ground from after that has arrived."""
        since, ready = len(self.log.read_text()), rf"\[([0-9.]+)] \[{name}]: (?:{READY})"
        os.kill(self.pids()[name], signal.SIGKILL)
        killed_s = time.time()
        self.until(lambda: re.search(ready, self.log.read_text()[since:]))
        ready_s = float(re.findall(ready, self.log.read_text())[-1])
        self.until(lambda: self.seen_s > ready_s)
        return ready_s - killed_s, time.time() - killed_s

    def soak(self, seconds: float) -> None:
        """With a listener to the grid, and a page that polls."""

        def resident_mb() -> dict[str, float]:
            """Without libraries' pages, which the kernel may drop, and so hide a leak."""
            return {
                name: int(
                    re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
                )
                / 1e3
                for name, pid in pids.items()
            }

        def poll(duration_s: float) -> tuple[dict[str, float], Any]:
            """The mean memory over its last minute, and the page's last state."""
            end_s, samples = time.time() + duration_s, deque[dict[str, float]](maxlen=60 // POLL_S)
            while time.time() < end_s:
                self.wait(POLL_S)
                samples.append(resident_mb())
                with urllib.request.urlopen(f"{self.page}/api/state") as answer:
                    state = json.load(answer)
            return {name: np.mean([each[name] for each in samples]) for name in pids}, state

        pids = self.pids()
        self.node.create_subscription(OccupancyGrid, "water/grid", lambda _: None, 1)
        warm, state = poll(WARM_UP_S)
        print(", ".join(f"{name} {mb:.0f} MB" for name, mb in warm.items()), flush=True)
        for _ in range(round((seconds - WARM_UP_S) / SAMPLE_S)):
            now, state = poll(SAMPLE_S)
            growth = (f"{name} {mb / warm[name] - 1:+.1%}" for name, mb in now.items())
            print(", ".join(growth), flush=True)
        print(
            f"{self.sent.value} images; the last to arrive is {time.time() - self.seen_s:.1f} s "
            f"old; the map has {state['water_area_ha']:.0f} ha of water"
        )


@contextlib.contextmanager
def launched(folder: Path, *arguments: str) -> Iterator[None]:
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(
            ["ros2", "launch", "floodscout", *arguments],
            stdout=log,
            stderr=log,
            cwd=folder,
            env=os.environ | {"XDG_STATE_HOME": str(folder), "PYTHONUNBUFFERED": "1"},
        )
    try:
        yield
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=("age", "transport", "restart", "soak"))
    parser.add_argument("clip", type=Path)
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--rate-hz", type=float, default=30.0)
    parser.add_argument("--seconds", type=float, default=20.0)
    parser.add_argument("--port", type=int, default=14570)
    options, more = parser.parse_known_args()
    # In the background it starts out ignored, and the launches would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    spawn = multiprocessing.get_context("spawn")
    sent = spawn.Value("q", 0)
    spawn.Process(target=drone, args=(options, sent), daemon=True).start()
    address = f"127.0.0.1:{options.port}"
    on_board = f"radio:=udpout:{address}", "mount:=fixed", f"fov_deg:={FOV_DEG}", *more
    on_ground = f"radio:=udpin:{address}", f"page:={options.port}"
    with (
        tempfile.TemporaryDirectory() as name,
        launched(folder := Path(name), "onboard.launch.py", *on_board),
        launched(folder, "ground.launch.py", *on_ground),
    ):
        rclpy.init()
        trial = Trial(folder / "log", sent, options)
        trial.until(lambda: trial.seen_s)
        trial.wait(3)
        getattr(trial, options.trial)(options.seconds)


if __name__ == "__main__":
    main()
