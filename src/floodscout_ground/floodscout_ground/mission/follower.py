"""From a link recording to the map: live as it grows, after a restart, and for a rebuild."""

import math
import threading
from collections import deque
from dataclasses import replace
from pathlib import Path

from floodscout_core.runtime.bounded import trim
from floodscout_core.runtime.clock import Clock
from floodscout_ground.georeference.ground_reference import HeightModel
from floodscout_ground.mission.mapper import Mapper
from floodscout_ground.mission.store import MapStore
from floodscout_ground.mission.tiles import MaskKey
from floodscout_ground.mission.timing import NOTES, Timing
from floodscout_link.files.recording import PACKET, Recording
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import ReceivedFrame
from floodscout_link.protocol.metadata import StreamMetadata
from floodscout_link.protocol.parts import MetadataPart, Part
from floodscout_link.receiver.receiver import MaskId, Receiver
from floodscout_link.receiver.spill import Spill

_QUIET_S, _LONGEST_WAIT_S, _SETTLE_S, _COMMIT_S = 0.5, 4.0, 5.0, 30.0
_REDONE_S = _LONGEST_WAIT_S + _SETTLE_S
"""After a kill this much is mapped again, since it may have been waiting."""
_RECALLED_BYTES = 500_000
_MOST_LACKING, _PREDICTION_REACH = 512, 16
_NO_METADATA = "its class table and camera have not arrived"


class RecordingFollower:
    def __init__(
        self, path: Path, store: MapStore, height_model: HeightModel, auth: PacketAuth
    ) -> None:
        self._recording = Recording(path)
        self._store = store
        self._mapper = Mapper(store, height_model)
        self.receiver = Receiver.bounded(auth, Spill())
        # With nothing mapped, the key or the options may have been wrong, and all is tried again.
        done = 0 if store.is_empty else store.fact("recording_bytes", 0)
        self._done = done if done <= path.stat().st_size else 0
        self._place = max(self._done - _RECALLED_BYTES, 0)
        self._marks = deque[tuple[float, int]]()
        self._waiting: dict[MaskId, tuple[float, float]] = {}
        """When a part of each was first heard, and when last."""
        self._unsettled: dict[MaskKey, float] = {}
        self._lacking: dict[MaskId, None] = {}
        self._timing = Timing(store)
        self._looked_s = self._committed_s = -math.inf

    def catch_up(self, now_s: float, stop: threading.Event | None = None) -> None:
        """Map and commit what has come. `now_s` is on the recording's clock."""
        size = self._recording.path.stat().st_size
        for record in self._recording.since(self._place):
            self._place, heard_s = self._recording.read_bytes, record.time_ms / 1000
            self._advance(heard_s)
            if record.kind == PACKET:
                for part in self.receiver.accept(record.body, heard_s).parts:
                    self._take(part, heard_s)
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

    def _take(self, part: Part | MetadataPart, heard_s: float) -> None:
        changed = []
        if isinstance(part, Part):
            changed.append(own := MaskId(part.header.origin, part.header.number))
            dependants = [MaskId(own.origin, own.number + n) for n in range(1, _PREDICTION_REACH)]
        else:
            dependants = [each for each in self._lacking if each.origin == part.origin]
        if self._place <= self._done:  # it is only recalled
            for each in changed:
                entry = self._store.entry(MaskKey(*each.origin, each.number))
                if entry and (entry.cause == _NO_METADATA or not entry.detail):
                    self._lack(each)
            return
        if isinstance(part, Part) and self._store.clock is Clock.UTC:
            self._timing.moment(part.header, heard_s, is_of_earlier_run=part.is_of_earlier_run)
        for each in changed + [each for each in dependants if each in self._lacking]:
            self._lacking.pop(each, None)
            self._waiting[each] = self._waiting.get(each, (heard_s,))[0], heard_s

    def _lack(self, mask_id: MaskId) -> None:
        """Another packet than its own may complete it."""
        self._lacking[mask_id] = None
        trim(self._lacking, _MOST_LACKING)

    def _advance(self, now_s: float) -> None:
        if abs(now_s - self._looked_s) < _QUIET_S / 5:
            return
        self._looked_s = now_s
        for mask_id, (first_s, last_s) in list(self._waiting.items()):
            is_quiet = abs(now_s - last_s) >= _QUIET_S
            if is_quiet or abs(now_s - first_s) >= _LONGEST_WAIT_S:
                del self._waiting[mask_id]
                if frame := self.receiver.frame(mask_id):
                    self._map(mask_id, frame, first_s)
        due = [key for key, since_s in self._unsettled.items() if abs(now_s - since_s) >= _SETTLE_S]
        self._mapper.settle(due)
        for key in due:
            del self._unsettled[key]

    def _map(self, mask_id: MaskId, frame: ReceivedFrame, heard_s: float) -> None:
        header, metadata = frame.header, frame.metadata
        known = MaskKey(*header.origin, header.metadata_number)
        code = self._store.metadata(known, metadata.code if metadata else None)
        if code and not metadata:
            metadata = StreamMetadata.from_code(code)
        key, moment, fault = MaskKey(*header.origin, header.number), None, ""
        lacks_metadata = header.metadata_number and not metadata
        if self._store.clock is not Clock.UTC:
            fault = "this folder's map is of a recording with no time zone: use another folder"
        else:
            # Only a picture from before an upgrade has no time yet, and it is not live.
            moment = self._timing.moment(header, heard_s, is_of_earlier_run=True)
            if header.pose and moment.trust in NOTES:
                self._store.note(NOTES[moment.trust])
            fault = _NO_METADATA if lacks_metadata else ""
        if frame.received_share < 1 or lacks_metadata:
            self._lack(mask_id)
        self._unsettled.setdefault(key, heard_s)
        posed = replace(frame, metadata=metadata).posed_mask()
        self._mapper.add(key, replace(posed, fault=fault), moment)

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
