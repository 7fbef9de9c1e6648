"""The receiving end: it records, decodes, acknowledges, and keeps each drone's newest mask."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.runtime.health import Health, Level
from floodscout_ground.settings import StationSettings
from floodscout_ground.station.journal import RECORDING_NAME, Journal
from floodscout_io.channels.base import Transport
from floodscout_link.codec.coder import decode_run
from floodscout_link.files.mask_files import write_frame
from floodscout_link.files.recording import HEADER, PACKET, Recording
from floodscout_link.protocol.auth import read_auth
from floodscout_link.protocol.mask_frame import ReceivedFrame
from floodscout_link.receiver.ground_end import REPLY_EVERY_S, GroundEnd
from floodscout_link.receiver.receiver import MaskId, Receiver
from floodscout_link.transports.shared_radio import SharedRadio

STEP_S = 0.02
_SHOW_EVERY_S, _SILENCE_S = 0.2, 5.0
_PIXELS_A_STEP = 8 * 10**6
_OPEN_ROUTE_EVERY_S, _LATE_FRAMES = 5.0, 2
_TWIN_FRAMES, _TWINS_WITHIN_S = 3, 30.0


def latest_mask_path(folder: Path, drone: int) -> Path:
    """Where a station keeps that drone's newest mask, once one has come."""
    return folder / "latest" / f"drone-{drone}.png"


def whole_mask_path(folder: Path, drone: int) -> Path:
    """Likewise for its newest mask that arrived whole and in full detail."""
    return folder / "latest" / "whole" / f"drone-{drone}.png"


class Station:
    """Takes over the transport, and closes it. Call `step` every STEP_S.

    Raises InputError if another station is writing to the folder.
    """

    def __init__(self, settings: StationSettings, transport: Transport) -> None:
        self._transport, self._acknowledges = transport, settings.acknowledge
        self.folder = Path(settings.out).expanduser()
        try:
            auth = read_auth(settings.key_file)
            self.receiver = Receiver.bounded(auth)  # the map has all, from the recording
            self.link = GroundEnd(
                self.receiver,
                speaks=settings.acknowledge,
                takeoff_height_m=float(settings.takeoff_height_m or 0),
            )
            self._recall(self.folder / RECORDING_NAME)
            self.folder.mkdir(parents=True, exist_ok=True)
            self._journal = Journal(self.folder, auth)
        except BaseException:
            transport.close()
            raise
        self._opened_s = -math.inf
        self._replied_s = self._shown_s = self._counted_s = self._fault_s = -math.inf
        self._fault = ""
        self._turns: dict[int, float] = {}
        self._whole: dict[int, MaskId] = {}
        decode_run(b"\0", width=1, start=0, count=1)  # compiles it

    def step(self, now_s: float, wall_s: float) -> list[ReceivedFrame]:
        """Returns the drones' newest pictures, where they may have changed.

        `now_s` is a steady clock, and `wall_s` goes into the recording.
        """
        heard = []
        with self._surviving("the radio", now_s):
            heard = self._transport.receive()
        for packet, source in heard:
            # What is acknowledged the drone may drop, so it must be on this disk.
            record = partial(self._journal.add, wall_s=wall_s)
            self.link.hear(packet, now_s, record=record, source=source)
        self._watch_for_twins(now_s)
        if abs(now_s - self._replied_s) >= REPLY_EVERY_S:
            self._replied_s = now_s
            self._reply(now_s)
        if not self.receiver.changed or abs(now_s - self._shown_s) < _SHOW_EVERY_S:
            return []
        self._shown_s = now_s
        return self._show(now_s)

    def health(self, now_s: float) -> Health:
        """Of the disk, the link and the drones, with counts. `now_s` is as for `step`."""
        health = self.link.health(now_s)
        if fault := self._journal.fault:
            return Health(Level.ERROR, f"{fault}: check the disk", health.values)
        if abs(now_s - self._fault_s) < _SILENCE_S:
            return Health(Level.ERROR, self._fault, health.values)
        return health

    def close(self) -> None:
        self._journal.close()
        self._transport.close()

    def _recall(self, path: Path) -> None:
        if not path.exists():
            return
        recording = Recording(path)
        self.link.recall(record.body for record in recording if record.kind == PACKET)
        with path.open("rb") as file:
            start = file.read(len(HEADER))
        if not recording.read_bytes and start.strip(b"\0") and not HEADER.startswith(start):
            raise InputError(f"{path} is not a link recording: choose another folder")

    def _watch_for_twins(self, now_s: float) -> None:
        """A restart can leave a picture or two of the old run in the air, and no more."""
        contested = self.receiver.contested
        if abs(now_s - self._counted_s) > _TWINS_WITHIN_S:
            self._counted_s = now_s
            contested.clear()
        for drone, count in contested.most_common(1):
            if count >= _TWIN_FRAMES:
                self._fault = f"two senders use the number {drone}: give each drone its own"
                self._fault_s = now_s

    def _reply(self, now_s: float) -> None:
        replies = self.link.replies(now_s, is_safe=self._journal.sync())
        with self._surviving("the radio", now_s):
            for reply, source in replies:
                self._transport.send(reply, source)
        if replies:
            self._opened_s = now_s
        is_due = self._acknowledges and abs(now_s - self._opened_s) >= _OPEN_ROUTE_EVERY_S
        if is_due and isinstance(self._transport, SharedRadio) and self.link.hears_nothing:
            self._opened_s = now_s
            with contextlib.suppress(OSError):  # udpin has nobody to send to at first
                self._transport.open_route()

    def _show(self, now_s: float) -> list[ReceivedFrame]:
        """A few bytes can stand for a huge picture, so drones past a budget wait their turn."""
        receiver, frames, pixels = self.receiver, [], 0
        for drone in sorted(receiver.changed, key=lambda d: (self._turns.get(d, -math.inf), d)):
            if pixels >= _PIXELS_A_STEP:
                break
            receiver.changed.remove(drone)
            self._turns[drone] = now_s
            if frame := receiver.frame(receiver.newest[drone]):
                frames.append(frame)
                pixels += frame.mask.size
                with self._surviving("the mission folder", now_s):
                    path = latest_mask_path(self.folder, drone)
                    path.parent.mkdir(exist_ok=True)
                    write_frame(path, frame)
                    pixels += self._keep_whole(receiver.newest[drone], frame)
        return frames

    def _keep_whole(self, newest: MaskId, frame: ReceivedFrame) -> int:
        """A mask's last part often comes after the next has begun. Returns the pixels decoded."""
        drone, pixels = newest.origin.drone, 0
        for back in range(_LATE_FRAMES + 1):
            mask_id = MaskId(newest.origin, newest.number - back)
            if mask_id == self._whole.get(drone) or pixels >= _PIXELS_A_STEP:
                break
            if not (found := self.receiver.frame(mask_id) if back else frame):
                continue
            pixels += found.mask.size if back else 0
            lacks_metadata = found.header.metadata_number and not found.metadata
            if not (found.lost or found.is_coarse or lacks_metadata):
                path = whole_mask_path(self.folder, drone)
                path.parent.mkdir(exist_ok=True)
                write_frame(path, found)
                self._whole[drone] = mask_id
                break
        return pixels

    @contextlib.contextmanager
    def _surviving(self, what: str, now_s: float) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._fault, self._fault_s = f"{what} fails ({error}): check it", now_s
