"""A posed mask as the link carries it: a header in each packet, and metadata sent apart."""

from dataclasses import dataclass
from typing import NamedTuple

from floodscout_core.errors import InputError
from floodscout_core.geometry.pose import Pose
from floodscout_core.images.frame import Mask, size_of
from floodscout_core.masks.grid import Size
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_core.masks.task_mask import UNHEARD_TASK, Rectangle
from floodscout_link.protocol.metadata import StreamMetadata

MAX_TIME_MS = (1 << 46) - 1


class Origin(NamedTuple):
    drone: int
    run: int
    """Drawn afresh at each start of a sender, so that its numbers can start over."""


@dataclass(frozen=True, kw_only=True)
class FrameHeader:
    """What every packet of a frame repeats, so that none needs another."""

    origin: Origin
    number: int
    time_ms: int
    time_is_verified: bool = False
    """Whether the clock was set from GPS."""
    size: Size
    metadata_number: int = 0
    """0 for none."""
    pose: Pose | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.time_ms <= MAX_TIME_MS:
            raise InputError(f"a mask's time is {self.time_ms} ms: give seconds from 1970 onward")


@dataclass(frozen=True, kw_only=True)
class MaskFrame:
    header: FrameHeader
    mask: Mask
    metadata: StreamMetadata | None

    @staticmethod
    def of(posed: PosedMask, origin: Origin, number: int, metadata_number: int = 0) -> "MaskFrame":
        """`metadata_number` names its metadata within the run, and is not used if it has none."""
        metadata = StreamMetadata.of(posed)
        header = FrameHeader(
            origin=origin,
            number=number,
            time_ms=round(1000 * posed.time_s),
            time_is_verified=posed.time_is_verified,
            size=size_of(posed.mask),
            metadata_number=metadata_number if metadata else 0,
            pose=posed.pose,
        )
        return MaskFrame(header=header, mask=posed.mask, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class ReceivedFrame(MaskFrame):
    """Its mask is 255 wherever nothing arrived. Its metadata is None until that has."""

    grid: Size
    """The coarsest grid that any of the mask comes from."""
    received_share: float
    is_exact: bool
    """Whether the whole mask is the drone's, pixel for pixel."""
    lost: tuple[Rectangle, ...] = ()
    is_coarse: bool = False
    """Whether some of what arrived has less detail than the drone's mask."""

    def posed_mask(self) -> PosedMask:
        """What the drone offered, as far as it has arrived."""
        metadata = self.metadata or StreamMetadata(
            task=UNHEARD_TASK if self.header.metadata_number else None
        )
        return PosedMask(
            mask=self.mask,
            classes=metadata.classes,
            task=metadata.task,
            lost=self.lost,
            coarse_grid=self.grid if self.is_coarse else None,
            time_s=self.header.time_ms / 1000,
            time_is_verified=self.header.time_is_verified,
            pose=self.header.pose,
            camera=metadata.camera,
            unvalidated=metadata.unvalidated,
        )
