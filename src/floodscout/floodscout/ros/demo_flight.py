"""The demo's `player`: the synthetic flight, with its camera and poses."""

from floodscout.demo.reel import FlightReel
from floodscout_io.replay.reels import Reel
from floodscout_io.replay.settings import PlaybackSettings
from floodscout_io.ros.player_node import ReelNode


class DemoFlightNode(ReelNode[PlaybackSettings]):
    def __init__(self) -> None:
        super().__init__(PlaybackSettings)

    def open_reel(self) -> Reel:
        return FlightReel()
