"""One picture of a recorded flight."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.pose import Pose
from floodscout_core.images.frame import Image
from floodscout_core.runtime.clock import Clock


@dataclass(frozen=True, kw_only=True)
class Shot:
    image: Image | None
    time_s: float
    """On its flight's clock."""
    pose: Pose | None = None
    camera: Camera | None = None
    fault: str = ""


class Flight(Protocol):
    clock: Clock
    notes: list[str]
    """What had to be assumed."""
    options: frozenset[str]
    """The names of the settings that bear on it."""

    @property
    def problems(self) -> list[str]: ...

    def shots(self, every_s: float) -> Iterator[Shot]:
        """Frames about that far apart, or every photo."""
