"""Sending from the store: coarse before fine, and again until the ground has it."""

import math
from collections import deque
from dataclasses import dataclass, field

from floodscout_link.codec.detail import DetailEncoder, EncodedLayer, Stage
from floodscout_link.protocol.auth import PacketAuth
from floodscout_link.protocol.mask_frame import Origin, Picture
from floodscout_link.protocol.packets import Packer
from floodscout_link.receiver.receiver import Receiver
from floodscout_link.sender.delivery import Delivery
from floodscout_link.sender.store import Job, Store
from floodscout_link.settings import MAX_PACKET_BYTES

RETRY_S = 3.0
_BLIND_RETRIES_S = (4.0, 25.0, 45.0)
"""Then each wait is twice the last. Unheard, a sender cannot tell an outage, and spans many."""
_PROBE_S = 10.0
_LOOK_EVERY_S = 0.2
_STORED = Packer(packet_bytes=MAX_PACKET_BYTES, seal=PacketAuth())


@dataclass
class _InHand:
    job: Job | None = None
    packets: deque[bytes] = field(default_factory=deque)


class Backlog:
    """A fine layer can take a minute to send, so coarser ones overtake it."""

    def __init__(
        self,
        store: Store,
        delivery: Delivery,
        *,
        origin: Origin,
        packer: Packer,
        min_iou: float,
        sketch_bytes: float,
        refine: bool,
    ) -> None:
        self._store, self._delivery, self._origin, self._packer = store, delivery, origin, packer
        self._min_iou, self._sketch_bytes = min_iou, sketch_bytes
        self._stages = list(Stage) if refine else [Stage.SKETCH, Stage.OVERVIEW]
        self._hands = [_InHand() for _ in Stage]
        self._look_s, self._is_turn_of_overdue = 0.0, False

    @property
    def queue(self) -> deque[bytes]:
        return next((in_hand for in_hand in self._hands if in_hand.packets), self._hands[0]).packets

    def keep(self, picture: Picture, now_s: float) -> tuple[int, int]:
        """Store a picture. Returns its row, and its bytes at full detail.

        It is not due at once, since the next picture may make it spare.
        """
        exact = DetailEncoder(picture, _STORED).exact
        packets = _STORED.description(picture) + exact.packets
        return self._store.add(packets, self._stages, due_s=now_s + RETRY_S), exact.size_bytes

    def sent_live(
        self, row: int, rendition: EncodedLayer, needs: list[bytes], now_s: float
    ) -> None:
        """`needs` are the other packets without which the ground cannot use it."""
        self._delivery.expect(row, rendition.stage, needs + rendition.packets)
        if rendition.is_whole:
            self._sent(
                Job(row, Stage.EXACT if rendition.stage == Stage.EXACT else Stage.SKETCH), now_s
            )

    def prepare(self, now_s: float, *, idle_s: float) -> None:
        """Fill the queue. After `idle_s` of silence, what is not due will do."""
        for in_hand in self._hands:
            if (job := in_hand.job) and not in_hand.packets:
                in_hand.job, self._look_s = None, now_s
                self._sent(job, now_s)
        if self._hands[Stage.SKETCH].job or now_s < self._look_s:
            return
        job = self._choose(now_s, due_s=math.inf if idle_s > _PROBE_S else now_s)
        if not job or any(in_hand.job for in_hand in self._hands[: job.stage + 1]):
            self._look_s = now_s + _LOOK_EVERY_S
            return
        self._is_turn_of_overdue = not self._is_turn_of_overdue
        if not (picture := self._load(job.picture)):
            self._store.finish(job.picture, Stage.SKETCH, Stage.EXACT)
        elif job.stage not in self._stages:
            self._store.finish(job.picture, job.stage, job.stage)
        else:
            self._render(job, picture)

    def _choose(self, now_s: float, *, due_s: float) -> Job | None:
        """Unheard, newer ground would for ever keep out what a long outage swallowed."""
        is_blind_turn = self._is_turn_of_overdue and not self._delivery.is_two_way(now_s)
        overdue = self._store.most_overdue_sketch(now_s) if is_blind_turn else None
        return overdue or self._store.next_job(due_s)

    def _render(self, job: Job, picture: Picture) -> None:
        is_ours = picture.caption.origin == self._origin
        packer = self._packer if is_ours else self._packer.for_earlier_run()
        renderer = DetailEncoder(picture, packer, min_iou=self._min_iou)
        if job.stage == Stage.SKETCH:
            rendition = renderer.sketch(self._sketch_bytes)
        else:
            rendition = renderer.exact if job.stage == Stage.EXACT else renderer.overview
        if rendition.stage > job.stage:  # it stands for those too, unless the options change
            self._store.put_off(job.picture, Stage(job.stage + 1), rendition.stage)
        packets = packer.description(picture) + rendition.packets
        if lacking := self._delivery.lacking(packets):
            self._delivery.expect(job.picture, rendition.stage, lacking)
            # The running sender repeats its own description, and need not with each picture.
            is_blind = is_ours and self._delivery.heard_s is None and job.sends % 3
            in_hand = self._hands[job.stage]
            in_hand.job, in_hand.packets = job, deque(rendition.packets if is_blind else lacking)
        else:
            self._store.finish(job.picture, Stage.SKETCH, rendition.stage)

    def _load(self, row: int) -> Picture | None:
        """None if the disk has damaged it."""
        receiver = Receiver()
        for packet in self._store.packets(row):
            receiver.accept(packet)
        picture = next(map(receiver.picture, receiver.ids()), None)
        return picture if picture and picture.is_exact else None

    def _sent(self, job: Job, now_s: float) -> None:
        step = min(job.sends, len(_BLIND_RETRIES_S) - 1)
        wait_s = _BLIND_RETRIES_S[step] * 2 ** min(job.sends - step, 20)
        self._store.sent(
            job, again_s=now_s + (RETRY_S if self._delivery.is_two_way(now_s) else wait_s)
        )
