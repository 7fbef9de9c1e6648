"""A track from any file that holds one."""

import glob
from dataclasses import replace
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_io.autopilots.settings import TrackSettings
from floodscout_io.recordings.bags.reader import Bag, is_bag
from floodscout_io.telemetry.bag import read_bag_track
from floodscout_io.telemetry.srt import read_srt
from floodscout_io.telemetry.tlog import read_tlog
from floodscout_io.telemetry.track import Track

_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".ts", ".lrf")


def subtitles_of(video: Path) -> Path | None:
    """The SRT of the same name beside it, whatever the case of its ending."""
    beside = sorted(video.parent.glob(f"{glob.escape(video.stem)}.[sS][rR][tT]"))
    return next(iter(beside), None)


def read_track(source: str | Path, settings: TrackSettings | None = None) -> Track:
    """From an SRT, the video beside one, a tlog or a bag. Raises InputError if it has no fix."""
    path, settings = Path(source), settings or TrackSettings()
    if is_bag(path):
        track = read_bag_track(Bag(path), settings)
    elif not path.is_file():
        raise InputError(f"{path} is not a file or a bag: check the path")
    elif not path.stat().st_size:
        raise InputError(f"{path} is empty: copy it again")
    elif path.suffix.lower() in (".srt", ".txt"):
        return read_srt(path, order=settings.order)
    elif path.suffix.lower() in _VIDEO_SUFFIXES:
        if not (subtitles := subtitles_of(path)):
            raise InputError(f"{path} has no .SRT beside it: copy that from the drone too")
        return read_srt(subtitles, order=settings.order)
    else:
        track = read_tlog(path, settings)
    if not track.fixes:
        cause = f"{path} has no position with a GPS fix: the drone had none, or was indoors"
        raise InputError("; ".join([*track.problems, cause]))
    if lacking := len(track.points) - track.fixes:
        track.problems.append(f"{path}: {lacking} of {len(track.points)} positions have no fix")
    start_s = track.points[0].time_s
    track.points = [replace(point, time_s=point.time_s - start_s) for point in track.points]
    return track
