"""A flight from any recording that holds one."""

from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.geometry.lens import Lens
from floodscout_io.recordings.bags.footage import BagFootage
from floodscout_io.recordings.flights.bag import BagFlight
from floodscout_io.recordings.flights.photos import PhotoFlight
from floodscout_io.recordings.flights.settings import FlightSettings
from floodscout_io.recordings.flights.shot import Flight
from floodscout_io.recordings.flights.video import VideoFlight
from floodscout_io.recordings.footage import open_footage
from floodscout_io.recordings.video import Video


def open_flight(path: Path, settings: FlightSettings) -> Flight:
    if path.suffix.lower() in (".srt", ".tlog"):
        raise InputError(f"{path} has no pictures: give the video, with its SRT beside it or --log")
    footage = open_footage(path, topic=settings.topic)
    if isinstance(footage, BagFootage):
        return BagFlight(footage, settings)
    if isinstance(footage, Video):
        return VideoFlight(footage, settings)
    return PhotoFlight(footage.paths, Lens(settings))
