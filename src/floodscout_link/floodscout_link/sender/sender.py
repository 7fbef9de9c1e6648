"""Masks in, packets out, within a byte cap."""

import contextlib
import secrets
import sqlite3
from collections.abc import Iterator

from floodscout_core.errors import InputError
from floodscout_core.masks.checks import check_mask
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_core.runtime.health import Health, Level
from floodscout_core.storage.sqlite import FAULTS, is_damage
from floodscout_link.codec.detail import Stage
from floodscout_link.protocol.auth import read_auth
from floodscout_link.protocol.mask_frame import MAX_TIME_MS, MaskFrame, Origin
from floodscout_link.protocol.metadata import StreamMetadata
from floodscout_link.protocol.packets import Acknowledgement, Packer, parse
from floodscout_link.protocol.wire import DroppedError
from floodscout_link.sender.backlog import RETRY_S, Backlog
from floodscout_link.sender.coverage import Coverage
from floodscout_link.sender.delivery import SILENCE_S, DeliveryTracker
from floodscout_link.sender.live import Live
from floodscout_link.sender.pacing import Pacer, fitting_packet_bytes
from floodscout_link.sender.store import DroneStore
from floodscout_link.settings import MAX_PACKET_BYTES, SenderSettings

_STARVED_S, _FAULT_SHOWS_S, _BACKED_UP_S = 1.5, 10.0, 15.0


class Sender:
    """Call `offer` with each mask, and `work` and then `next_packet` some 50 times a second.

    `overhead_bytes` is what the transport adds to a packet. Time is passed in, and may jump back.
    """

    def __init__(
        self,
        settings: SenderSettings,
        *,
        overhead_bytes: int = 0,
        max_packet_bytes: int = MAX_PACKET_BYTES,
    ) -> None:
        cap = settings.cap_bytes_s
        largest = min(settings.packet_bytes, max_packet_bytes)
        packet_bytes = fitting_packet_bytes(cap, largest=largest, overhead_bytes=overhead_bytes)
        self.sent_bytes = self.offered = self.picked = self.refused = 0
        self._overhead_bytes, self._refine = overhead_bytes, settings.refine
        self._origin = Origin(settings.drone, secrets.randbits(24))
        self._packer = packer = Packer(packet_bytes=packet_bytes, auth=read_auth(settings.key_file))
        self.store_path = settings.store_path
        self._store = DroneStore(self.store_path, max_bytes=settings.store_mb * 10**6)
        self._pacer, self._delivery = Pacer(cap), DeliveryTracker()
        self._coverage = Coverage(settings.interval_s)
        self._live = Live(settings, self._delivery, packer, overhead_bytes)
        self._backlog = Backlog(
            settings,
            self._store,
            self._delivery,
            origin=self._origin,
            packer=packer,
            preview_bytes=self._live.budget_bytes,
        )
        self._waiting: PosedMask | None = None
        self._metadata: StreamMetadata | None = None
        self._metadata_number = 0
        self._last_row: int | None = None
        self._outer_s: float | None = None
        self._now_s = self._sent_s = self._served_s = self._offered_s = 0.0
        self._fault, self._fault_s = "", -_FAULT_SHOWS_S

    def offer(self, posed: PosedMask) -> None:
        """It replaces any that has not been picked. Its arrays must not change afterwards.

        Raises InputError if it cannot be sent.
        """
        if posed.fault:
            raise InputError(posed.fault)
        check_mask(posed.mask)
        if not 0 <= 1000 * posed.time_s <= MAX_TIME_MS:
            raise InputError(f"a mask's time is {posed.time_s}: give seconds from 1970 onward")
        StreamMetadata.of(posed)  # refuses it now, if it is too large
        self._waiting, self._offered_s = posed, self._now_s
        self.offered += 1

    def work(self, now_s: float) -> None:
        """Pick, store and encode."""
        now_s = self._clock(now_s)
        if (posed := self._waiting) and self._coverage.wants(posed, now_s):
            self._waiting = None
            self._pick(posed, now_s)
        with self._storing():
            self._backlog.prepare(now_s, idle_s=now_s - self._sent_s)

    def next_packet(self, now_s: float) -> bytes | None:
        """One to send at once, if the cap allows. Read the clock afresh for each."""
        now_s = self._clock(now_s)
        backlog = self._backlog.queue
        if not backlog:
            self._served_s = now_s
        # Under a cap of about one packet, small live ones could keep a full one out for ever.
        queue = backlog if now_s - self._served_s > _STARVED_S else self._live.queue or backlog
        if not queue or not self._pacer.take(size := len(queue[0]) + self._overhead_bytes, now_s):
            return None
        self.sent_bytes += size
        self._sent_s = now_s
        if queue is backlog:
            self._served_s = now_s
        return queue.popleft()

    def hear(self, packet: bytes, now_s: float) -> None:
        """Take what came back over the link."""
        now_s = self._clock(now_s)
        try:
            heard = parse(packet, self._packer.auth)
        except DroppedError:
            self.refused += 1
            return
        if isinstance(heard, Acknowledgement) and heard.drone == self._origin.drone:
            with self._storing():
                if not self._delivery.is_two_way(now_s):
                    self._store.start_over(latest_s=now_s + RETRY_S)
                for row, stage in self._delivery.acknowledge(heard.fingerprints, now_s):
                    self._store.finish(row, Stage.PREVIEW, stage)

    def owed(self) -> int:
        """Frames that the ground needs, and is not known to have in all the detail wanted."""
        with self._storing():
            return self._store.owed()
        return 0

    def fail(self, fault: str) -> None:
        """Show a fault in `health` for a while."""
        self._fault, self._fault_s = fault, self._now_s

    def health(self, *, expects_masks: bool = True) -> Health:
        """As of the last time given. If it `expects_masks`, their absence is a warning."""
        now_s, heard_s = self._now_s, self._delivery.heard_s
        overdue = 0
        with self._storing():
            overdue = self._store.unsent_since(now_s - _BACKED_UP_S)
        values: dict[str, object] = {
            "masks_offered": self.offered,
            "masks_picked": self.picked,
            "bytes_sent": self.sent_bytes,
            "pictures_owed": self.owed(),
            "pictures_overdue": overdue,
            "pictures_given_up": self._store.given_up,
            "returns_refused": self.refused,
            "acknowledged_s_ago": "never" if heard_s is None else round(now_s - heard_s, 1),
        }
        if now_s - self._fault_s < _FAULT_SHOWS_S:
            return Health(Level.ERROR, self._fault, values)
        if expects_masks and now_s - self._offered_s > SILENCE_S:
            return Health(Level.WARN, "no masks arrive: check the segmentation node", values)
        if heard_s is not None and self._sent_s - heard_s > SILENCE_S:
            return Health(Level.WARN, "the ground has stopped acknowledging: storing", values)
        if overdue:
            cause = "backed up: new ground comes faster than the link takes it"
            return Health(Level.WARN, f"{cause}: raise cap_bytes_s, or fly slower", values)
        if self._store.warning:
            return Health(Level.WARN, self._store.warning, values)
        return Health(Level.OK, "sending one way" if heard_s is None else "sending", values)

    def close(self) -> None:
        """The last mask is stored, picked or not."""
        if posed := self._waiting:
            self._pick(posed, self._now_s)
        with self._storing():
            self._store.close()

    def _pick(self, posed: PosedMask, now_s: float) -> None:
        if (metadata := StreamMetadata.of(posed)) and metadata != self._metadata:
            self._metadata = metadata
            self._metadata_number += 1
        frame = MaskFrame.of(posed, self._origin, self.picked, self._metadata_number)
        self.picked += 1
        spare = self._last_row if self._coverage.pick(posed, now_s) else None
        self._last_row, is_cheap = None, False
        with self._storing():
            self._last_row, exact_bytes = self._backlog.keep(frame, now_s)
            is_cheap = self._refine and exact_bytes <= self._live.budget_bytes / 2
            if spare:
                self._store.finish(spare, Stage.PREVIEW, Stage.EXACT)
        if (sent := self._live.send(posed, frame, now_s, exact=is_cheap)) and self._last_row:
            with self._storing():
                self._backlog.sent_live(self._last_row, *sent, now_s)

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """A full or failing disk must not stop the live frame."""
        try:
            yield
        except (*FAULTS, sqlite3.Error, InputError) as error:
            self.fail(f"cannot use the store {self.store_path} ({error}): check the disk")
            if is_damage(error):
                self._store.renew()

    def _clock(self, outer_s: float) -> float:
        if self._outer_s is not None:
            self._now_s += max(0.0, outer_s - self._outer_s)
        self._outer_s = outer_s
        return self._now_s
