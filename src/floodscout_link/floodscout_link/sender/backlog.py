"""Sending from the store: coarse before fine, and again until the ground has it."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

from floodscout_link.codec.detail import DetailEncoder, EncodedLayer, Stage
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import MaskFrame, Origin
from floodscout_link.protocol.packets import Packer
from floodscout_link.receiver.receiver import Receiver
from floodscout_link.sender.delivery import DeliveryTracker
from floodscout_link.sender.store import DroneStore, Job
from floodscout_link.settings import MAX_PACKET_BYTES, SenderSettings

RETRY_S = 3.0
_BLIND_RETRIES_S = (4.0, 25.0, 45.0)
"""Then each wait is twice the last. Unheard, a sender cannot tell an outage, and spans many."""
_PROBE_S = 10.0
_LOOK_EVERY_S = 0.2
_STORED = Packer(packet_bytes=MAX_PACKET_BYTES, auth=PacketAuth())


@dataclass
class _InHand:
    job: Job | None = None
    packets: deque[bytes] = field(default_factory=deque)


class Backlog:
    """A fine layer can take a minute to send, so coarser ones overtake it."""

    def __init__(
        self,
        settings: SenderSettings,
        store: DroneStore,
        delivery: DeliveryTracker,
        *,
        origin: Origin,
        packer: Packer,
        preview_bytes: float,
    ) -> None:
        self._store, self._delivery, self._origin, self._packer = store, delivery, origin, packer
        self._min_iou, self._preview_bytes = settings.min_iou, preview_bytes
        self._stages = list(Stage) if settings.refine else [Stage.PREVIEW, Stage.OVERVIEW]
        self._hands = [_InHand() for _ in Stage]
        self._look_s, self._is_turn_of_overdue = 0.0, False

    @property
    def queue(self) -> deque[bytes]:
        """The packets of the coarsest layer in hand. The caller takes those that it sends."""
        return next((in_hand for in_hand in self._hands if in_hand.packets), self._hands[0]).packets

    def keep(self, frame: MaskFrame, now_s: float) -> tuple[int, int]:
        """Store a frame. Returns its row, and its bytes at full detail.

        It is not due at once, since the next frame may make it spare.
        """
        exact = DetailEncoder(frame, _STORED).exact
        packets = _STORED.metadata(frame) + exact.packets
        return self._store.add(packets, self._stages, due_s=now_s + RETRY_S), exact.size_bytes

    def sent_live(self, row: int, layer: EncodedLayer, needs: list[bytes], now_s: float) -> None:
        """`needs` are the other packets without which the ground cannot use it."""
        self._delivery.expect(row, layer.stage, needs + layer.packets)
        if layer.is_whole:
            stage = Stage.EXACT if layer.stage == Stage.EXACT else Stage.PREVIEW
            self._sent(Job(row, stage), now_s)

    def prepare(self, now_s: float, *, idle_s: float) -> None:
        """Fill the queue. After `idle_s` of silence, what is not due will do."""
        for in_hand in self._hands:
            if (job := in_hand.job) and not in_hand.packets:
                in_hand.job, self._look_s = None, now_s
                self._sent(job, now_s)
        if self._hands[Stage.PREVIEW].job or now_s < self._look_s:
            return
        job = self._choose(now_s, due_s=math.inf if idle_s > _PROBE_S else now_s)
        if not job or any(in_hand.job for in_hand in self._hands[: job.stage + 1]):
            self._look_s = now_s + _LOOK_EVERY_S
            return
        self._is_turn_of_overdue = not self._is_turn_of_overdue
        if not (frame := self._load(job.frame)):
            self._store.finish(job.frame, Stage.PREVIEW, Stage.EXACT)
        elif job.stage not in self._stages:
            self._store.finish(job.frame, job.stage, job.stage)
        else:
            self._encode(job, frame)

    def _choose(self, now_s: float, *, due_s: float) -> Job | None:
        """Unheard, newer ground would for ever keep out what a long outage swallowed."""
        is_blind_turn = self._is_turn_of_overdue and not self._delivery.is_two_way(now_s)
        overdue = self._store.most_overdue_preview(now_s) if is_blind_turn else None
        return overdue or self._store.next_job(due_s)

    def _encode(self, job: Job, frame: MaskFrame) -> None:
        is_ours = frame.header.origin == self._origin
        packer = replace(self._packer, is_of_earlier_run=not is_ours)
        encoder = DetailEncoder(frame, packer, min_iou=self._min_iou)
        if job.stage == Stage.PREVIEW:
            layer = encoder.preview(self._preview_bytes)
        else:
            layer = encoder.exact if job.stage == Stage.EXACT else encoder.overview
        if layer.stage > job.stage:  # it stands for those too, unless the options change
            self._store.put_off(job.frame, Stage(job.stage + 1), layer.stage)
        packets = packer.metadata(frame) + layer.packets
        if lacking := self._delivery.lacking(packets):
            self._delivery.expect(job.frame, layer.stage, lacking)
            # The running sender repeats its own metadata, and need not with each frame.
            is_blind = is_ours and self._delivery.heard_s is None and job.sends % 3
            in_hand = self._hands[job.stage]
            in_hand.job, in_hand.packets = job, deque(layer.packets if is_blind else lacking)
        else:
            self._store.finish(job.frame, Stage.PREVIEW, layer.stage)

    def _load(self, row: int) -> MaskFrame | None:
        """None if the disk has damaged it."""
        receiver = Receiver()
        for packet in self._store.packets(row):
            receiver.accept(packet)
        frame = next(map(receiver.frame, receiver.ids()), None)
        return frame if frame and frame.is_exact else None

    def _sent(self, job: Job, now_s: float) -> None:
        step = min(job.sends, len(_BLIND_RETRIES_S) - 1)
        wait_s = _BLIND_RETRIES_S[step] * 2 ** min(job.sends - step, 20)
        self._store.sent(
            job, again_s=now_s + (RETRY_S if self._delivery.is_two_way(now_s) else wait_s)
        )
