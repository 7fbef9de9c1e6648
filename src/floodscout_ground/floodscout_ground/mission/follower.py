"""From a link recording to the map: live as it grows, after a restart, and for a rebuild."""

import math
import threading
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from floodscout_core.runtime.bounded import trim
from floodscout_core.runtime.clock import Clock
from floodscout_ground.georeference.ground_reference import Ground
from floodscout_ground.mission.mapper import Mapper, Sighting
from floodscout_ground.mission.store import PictureKey, Store
from floodscout_ground.mission.timing import NOTES, Timing
from floodscout_link.files.recording import PACKET, Record, Recording
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import ReceivedPicture
from floodscout_link.protocol.metadata import StreamMetadata
from floodscout_link.protocol.packets import Part
from floodscout_link.receiver.receiver import PictureId, Receiver

_QUIET_S, _LONGEST_WAIT_S, _SETTLE_S, _COMMIT_S = 0.5, 4.0, 5.0, 30.0
_REDONE_S = _LONGEST_WAIT_S + _SETTLE_S
"""After a kill this much is mapped again, since it may have been waiting."""
_RECALLED_BYTES, _HELD_BYTES = 500_000, 64 * 10**6
_MOST_LACKING, _CARRY_REACH = 512, 16
_NOT_DESCRIBED = "its class table and camera have not arrived"
_UNVALIDATED = "the picture is mono or thermal, so its mask is unvalidated: use a colour camera"


@dataclass
class _Waiting:
    first_s: float
    last_s: float


class Follower:
    def __init__(self, path: Path, store: Store, ground: Ground, seal: PacketAuth) -> None:
        self._recording, self._store, self._mapper = Recording(path), store, Mapper(store, ground)
        self.receiver = Receiver(seal, max_bytes=_HELD_BYTES, recalls=True)
        # With nothing mapped, the key or the options may have been wrong, and all is tried again.
        done = 0 if store.is_empty else store.fact("recording_bytes", 0)
        self._done = done if done <= path.stat().st_size else 0
        self._place = max(self._done - _RECALLED_BYTES, 0)
        self._marks = deque[tuple[float, int]]()
        self._waiting: dict[PictureId, _Waiting] = {}
        self._unsettled: dict[PictureKey, float] = {}
        self._lacking: dict[PictureId, None] = {}
        self._timing = Timing(store)
        self._looked_s = self._committed_s = -math.inf

    def catch_up(self, now_s: float, stop: threading.Event | None = None) -> None:
        """Map and commit what has come. `now_s` is on the recording's clock."""
        size = self._recording.path.stat().st_size
        for record in self._recording.since(self._place):
            self._place, heard_s = self._recording.read_bytes, record.time_ms / 1000
            self._advance(heard_s)
            self._take(record, heard_s)
            if abs(heard_s - self._committed_s) > _COMMIT_S:
                self._commit(heard_s, self._place)
            if stop and stop.is_set():
                return
        self._advance(now_s)
        self._commit(now_s, max(size, self._place))

    def finish(self) -> None:
        """Map what is waiting too."""
        self._advance(math.inf)
        self._done = max(self._done, self._place)
        self._marks.clear()
        self._commit(0.0, max(self._place, self._store.fact("read_bytes", 0)))

    def _take(self, record: Record, heard_s: float) -> None:
        receiver, accepted = self.receiver, self.receiver.accepted
        if record.kind == PACKET:
            receiver.accept(record.body, heard_s)
        if receiver.accepted == accepted or not (part := receiver.last_part):
            return
        changed = []
        if isinstance(part, Part):
            changed.append(own := PictureId(part.caption.origin, part.caption.number))
            leaning = [PictureId(own.origin, own.number + n) for n in range(1, _CARRY_REACH)]
        else:
            leaning = [each for each in self._lacking if each.origin == part.origin]
        if self._place <= self._done:  # it is only recalled
            for each in changed:
                entry = self._store.entry(PictureKey(*each.origin, each.number))
                if entry and (entry.cause == _NOT_DESCRIBED or not entry.detail):
                    self._lack(each)
            return
        if isinstance(part, Part) and self._store.clock is Clock.UTC:
            self._timing.moment(part.caption, heard_s, is_of_earlier_run=part.is_of_earlier_run)
        for each in changed + [each for each in leaning if each in self._lacking]:
            self._lacking.pop(each, None)
            self._waiting.setdefault(each, _Waiting(heard_s, heard_s)).last_s = heard_s

    def _lack(self, picture_id: PictureId) -> None:
        """Another packet than its own may complete it."""
        self._lacking[picture_id] = None
        trim(self._lacking, _MOST_LACKING)

    def _advance(self, now_s: float) -> None:
        if abs(now_s - self._looked_s) < _QUIET_S / 5:
            return
        self._looked_s = now_s
        for picture_id, waiting in list(self._waiting.items()):
            is_quiet = abs(now_s - waiting.last_s) >= _QUIET_S
            if is_quiet or abs(now_s - waiting.first_s) >= _LONGEST_WAIT_S:
                del self._waiting[picture_id]
                if picture := self.receiver.picture(picture_id):
                    self._map(picture_id, picture, waiting.first_s)
        due = [key for key, since_s in self._unsettled.items() if abs(now_s - since_s) >= _SETTLE_S]
        self._mapper.settle(due)
        for key in due:
            del self._unsettled[key]

    def _map(self, picture_id: PictureId, picture: ReceivedPicture, heard_s: float) -> None:
        caption, description = picture.caption, picture.description
        known = PictureKey(*caption.origin, caption.description_number)
        code = self._store.description(known, description.code if description else None)
        if code and not description:
            description = StreamMetadata.from_code(code)
        key, moment, fault = PictureKey(*caption.origin, caption.number), None, ""
        is_undescribed = caption.description_number and not description
        if self._store.clock is not Clock.UTC:
            fault = "this folder's map is of a recording with no time zone: use another folder"
        else:
            # Only a picture from before an upgrade has no time yet, and it is not live.
            moment = self._timing.moment(caption, heard_s, is_of_earlier_run=True)
            if caption.pose and moment.trust in NOTES:
                self._store.note(NOTES[moment.trust])
            fault = _NOT_DESCRIBED if is_undescribed else ""
        if picture.received_share < 1 or is_undescribed:
            self._lack(picture_id)
        self._unsettled.setdefault(key, heard_s)
        description = description or StreamMetadata()
        fault = fault or (_UNVALIDATED if description.unvalidated else "")
        self._mapper.add(
            Sighting(
                key=key,
                time_s=caption.time_ms / 1000,
                moment=moment,
                pose=caption.pose,
                camera=description.camera,
                mask=picture.mask,
                classes=description.classes,
                coarse_grid=picture.grid if picture.is_coarse else None,
                is_partial=picture.received_share < 1,
                fault=fault,
            )
        )

    def _commit(self, now_s: float, read_bytes: int) -> None:
        self._committed_s = now_s
        self._marks.append((now_s, self._place))
        while abs(now_s - self._marks[0][0]) > _REDONE_S:
            self._done = max(self._done, self._marks.popleft()[1])
        facts = {"recording_bytes": self._done, "read_bytes": read_bytes}
        for name, value in facts.items():
            if self._store.fact(name, 0) != value:
                self._store.set_fact(name, value)
        self._store.commit()
