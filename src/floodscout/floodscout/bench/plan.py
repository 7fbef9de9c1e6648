"""What a benchmark covers."""

from dataclasses import dataclass

from floodscout_core.schema import Settings, option


@dataclass(frozen=True, kw_only=True)
class BenchPlan(Settings):
    part: str = option(
        "all",
        "engine: a quarter of the tiles against dense. clips: videos, end to end. flights: "
        "accuracy over labelled photos. all: each that has its input.",
        choices=("all", "engine", "clips", "flights"),
    )
    split: str = option(
        "test", "The photos to fly over. Tune on val.", choices=("train", "val", "test")
    )
    photos: int = option(
        1000, "At most this many photos of each dataset, evenly spread.", bounds=(1, 100_000)
    )
    frames: int = option(40, "Frames over each photo, and rounds of the engine.", bounds=(2, 1000))
