"""The options of the player node, and of `floodscout convert`."""

from dataclasses import dataclass, field

from floodscout_core.geometry.lens import LensSettings
from floodscout_core.runtime.schema import Settings, option
from floodscout_io.autopilots.settings import TrackSettings


@dataclass(frozen=True, kw_only=True)
class PlaybackSettings(Settings):
    rate: float = option(1.0, "Times the recorded speed.", bounds=(0.01, 1000.0), live=True)
    paused: bool = option(False, "Hold the clock.", live=True)
    loop: bool = option(False, "Start over at the end, with time running backwards.", live=True)
    lockstep: str = option(
        "off",
        "Drop nothing: hold each frame back until this node has finished the one before.",
        choices=("off", "segmentation", "extractor"),
    )
    wait: bool = option(True, "Begin only once the images have a subscriber.")
    linger_s: float = option(
        5.0, "How long the clock runs on after the end, for the link.", bounds=(0.0, 1e6)
    )


@dataclass(frozen=True, kw_only=True)
class PlayerSettings(PlaybackSettings, TrackSettings):
    input: str = option("", "A video, with its SRT beside it if it has one, or a bag.")
    topic: str = option("", "The bag's camera topic. Empty takes the only one.")


@dataclass(frozen=True, kw_only=True)
class ConvertSettings(LensSettings):
    jpeg_quality: int = option(
        0,
        "Store JPEGs of this quality, some 10 times smaller. 0 keeps every pixel.",
        bounds=(0, 100),
    )
    order: str = field(default="auto", metadata={"option": TrackSettings.options()["order"]})
