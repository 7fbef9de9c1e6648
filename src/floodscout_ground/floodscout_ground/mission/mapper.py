"""Pictures in, a map out. A picture that cannot be placed for sure is counted and left off."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import cv2

from floodscout_core.errors import InputError
from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.pose import Pose
from floodscout_core.images.frame import Mask
from floodscout_core.masks.classes import ClassTable
from floodscout_core.runtime.bounded import trim
from floodscout_core.runtime.clock import Clock
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.georeference.terrain import GEOD
from floodscout_ground.mission.cells import MAX_ERROR_M
from floodscout_ground.mission.evidence import Moment, Trust
from floodscout_ground.mission.footprint import footprint, seen_as
from floodscout_ground.mission.grid import MAX_LATITUDE_DEG
from floodscout_ground.mission.store import MAPPED, Entry, MapStore, MaskKey
from floodscout_ground.mission.tiles import EXACT

NO_POSITION = "no position: there was no GPS fix, or the pose was stale"
NO_ANGLES = "no camera angles: have the gimbal report them, or set the mount"
NO_CAMERA = "no camera model: give camera_info, calibration or fov_deg"
STRAY = "no other pictures bear out its position"

_VOUCHERS, _MOST_HELD, _MOST_COPIES = 2, 64, 4
_JUMP_M, _SPEED_M_S, _JUMP_UP_M, _CLIMB_M_S, _LONGEST_GAP_S = 30.0, 60.0, 15.0, 15.0, 300.0
_LEAST_HEIGHT_M = 2.0


@dataclass(frozen=True, kw_only=True)
class Sighting:
    key: MaskKey
    time_s: float
    """As its source stamped it."""
    moment: Moment | None = None
    """What was made of that, if it could be wrong."""
    pose: Pose | None
    camera: Camera | None = None
    mask: Mask | None = None
    classes: ClassTable | None = None
    coarse_grid: tuple[int, int] | None = None
    is_partial: bool = False
    """Whether some of it has not arrived."""
    fault: str = ""
    """Why it must be left off, if its source knows."""

    @property
    def detail(self) -> int:
        """Greater for a finer copy, and 0 for one that is not whole."""
        if self.is_partial:
            return 0
        return math.prod(self.coarse_grid) if self.coarse_grid else EXACT


class Mapper:
    """A picture waits until two of its neighbours in its run show that its position is not wild."""

    def __init__(self, store: MapStore, height_model: HeightModel) -> None:
        self._store, self._height_model = store, height_model
        self._held: dict[MaskKey, list[Sighting]] = {}
        """The finest copy of each, and then the last ones that were not finer."""

    def add(self, sighting: Sighting) -> None:
        """A picture may come again, in more detail or less. It keeps its first time."""
        key, pose, earlier = sighting.key, sighting.pose, self._store.entry(sighting.key)
        digest = 0 if sighting.mask is None else zlib.crc32(sighting.mask.tobytes())
        if earlier and earlier.cause == MAPPED:
            is_finer = sighting.detail > earlier.detail
            is_news = is_finer or (earlier.digest != digest and earlier.detail < EXACT)
            if is_news and not sighting.fault:
                detail = max(sighting.detail, earlier.detail)
                self._store.enter(key, earlier._replace(digest=digest, detail=detail))
                self._lay(sighting, earlier.moment, replaces=is_finer)
            return
        moment = _moment_of(sighting)
        entry = Entry(
            time_s=moment.time_s,
            latitude=pose.latitude_deg if pose else None,
            longitude=pose.longitude_deg if pose else None,
            height_m=pose.height_m if pose else None,
            cause=fault_of(sighting) or STRAY,
            digest=digest,
            stamp_s=sighting.time_s,
            wet_s=moment.wet_s,
            trust=moment.trust,
            detail=sighting.detail,
        )
        self._store.enter(key, entry)
        if entry.cause == STRAY:
            copies = self._held.get(key)
            if not copies or sighting.detail > copies[0].detail:
                self._held[key] = [sighting]
            elif copies[0].detail < EXACT:
                copies[1:] = [*copies[1:], sighting][-_MOST_COPIES:]
            trim(self._held, _MOST_HELD)
        self._release([other for other in self._held if other[:2] == key[:2]], _VOUCHERS)

    def settle(self, keys: Iterable[MaskKey] | None = None) -> None:
        """These, or all, wait no longer, so a run's only picture or two are believed."""
        self._release(
            [key for key in (self._held if keys is None else keys) if key in self._held], 0
        )

    def _release(self, keys: list[MaskKey], least_neighbours: int) -> None:
        for key in keys:
            entry, others = self._store.entry(key), self._store.neighbours(key, _VOUCHERS)
            assert entry
            needed = max(min(_VOUCHERS, len(others)), least_neighbours)
            if sum(self._could_fly(entry, other) for other in others) >= needed:
                finest, *lesser = self._held.pop(key)
                cause = self._lay(finest, entry.moment, replaces=True)
                for each in lesser:
                    cause = self._lay(each, entry.moment, replaces=False) and cause
                self._store.enter(key, entry._replace(cause=cause, detail=finest.detail))

    def _could_fly(self, one: Entry, other: Entry) -> bool:
        gap_s = math.inf if self._store.clock is Clock.NONE else abs(one.stamp_s - other.stamp_s)
        gap_s = min(gap_s, _LONGEST_GAP_S)
        apart_m = GEOD.inv(one.longitude, one.latitude, other.longitude, other.latitude)[2]
        heights = one.height_m, other.height_m
        up_m = 0 if heights[0] is None or heights[1] is None else abs(heights[0] - heights[1])
        return apart_m <= _JUMP_M + _SPEED_M_S * gap_s and up_m <= _JUMP_UP_M + _CLIMB_M_S * gap_s

    def _lay(self, sighting: Sighting, moment: Moment, *, replaces: bool) -> str:
        """Returns the cause, if it is left off."""
        pose, camera, mask, classes = (
            sighting.pose,
            sighting.camera,
            sighting.mask,
            sighting.classes,
        )
        assert pose and camera and classes and mask is not None
        kinds = cv2.LUT(mask, seen_as(classes))
        if not kinds.any():
            return "all of its mask is unknown"
        try:
            reference = self._height_model.under(pose)
            views = footprint(kinds, camera, pose, reference, coarse_grid=sighting.coarse_grid)
            is_shown = self._store.tiles.lay(sighting.key, moment, views, replaces=replaces)
        except InputError as error:
            return str(error)
        if not is_shown:
            beyond = ", off the terrain model" if reference.dem else ""
            return f"all its ground is near the horizon{beyond} or unsure by over {MAX_ERROR_M:g} m"
        if reference.note:
            self._store.note(reference.note)
        return MAPPED


def _moment_of(sighting: Sighting) -> Moment:
    return sighting.moment or Moment(sighting.time_s, sighting.time_s, Trust.VERIFIED)


def fault_of(sighting: Sighting) -> str:
    """Why it cannot be mapped, or nothing."""
    pose = sighting.pose
    if sighting.fault or not pose:
        return sighting.fault or NO_POSITION
    # On a bank or a roof, a parked drone would spread the ground at its feet over the flood.
    is_parked = pose.height_m is not None and abs(pose.height_m) < _LEAST_HEIGHT_M
    is_timely = 0 <= _moment_of(sighting).time_s < 2**32
    faults = {
        f"within {_LEAST_HEIGHT_M:g} m of the take-off's height, so it may be parked": is_parked,
        NO_ANGLES: not pose.angles,
        NO_CAMERA: not sighting.camera,
        "no class table says which ids are water": not sighting.classes,
        f"over {MAX_LATITUDE_DEG:g} degrees of latitude": abs(pose.latitude_deg) > MAX_LATITUDE_DEG,
        "its time is out of range: check the drone's clock": not is_timely,
    }
    return next((fault for fault, applies in faults.items() if applies), "")
