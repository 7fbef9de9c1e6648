"""The demo's `player`: the synthetic flight, with its camera and poses."""

from floodscout.demo.source import DemoSource
from floodscout_io.recordings.replay.settings import PlaybackSettings
from floodscout_io.recordings.replay.sources import MessageSource
from floodscout_io.ros.player_node import SourcePlayerNode


class DemoFlightNode(SourcePlayerNode[PlaybackSettings]):
    def __init__(self) -> None:
        super().__init__(PlaybackSettings)

    def open_source(self) -> MessageSource:
        return DemoSource()
