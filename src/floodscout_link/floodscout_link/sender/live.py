"""The live picture: the newest mask, in a fixed share of the link."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from floodscout_link.codec.detail import DetailEncoder, EncodedLayer, Stage
from floodscout_link.protocol.mask_frame import Picture
from floodscout_link.protocol.packets import Packer
from floodscout_link.sender.delivery import Delivery
from floodscout_link.sender.observation import Observation

_DESCRIBE_EVERY_S = {False: 10.0, True: 30.0}
_KEY_LIFE_S = {False: 3.5, True: 15.0}
"""Without and with acknowledgements. A lost key leaves its part unknown for as long."""
_DESCRIBE_AGAIN_S = 2.5


@dataclass(frozen=True)
class _Key:
    """A picture that went whole. Later ones lean on it, and never on each other."""

    view: Observation
    number: int
    rendition: EncodedLayer
    sent_s: float


class Live:
    def __init__(
        self,
        delivery: Delivery,
        *,
        packer: Packer,
        min_iou: float,
        bytes_s: float,
        interval_s: float,
        overhead_bytes: int,
    ) -> None:
        self.queue: deque[bytes] = deque()
        self._delivery, self._packer, self._min_iou = delivery, packer, min_iou
        self._bytes_s, self._interval_s, self._overhead_bytes = bytes_s, interval_s, overhead_bytes
        packet_share = packer.packet_bytes / (packer.packet_bytes + overhead_bytes)
        self.budget_bytes = bytes_s * interval_s * packet_share
        self._keys: deque[_Key] = deque(maxlen=3)
        self._paid_s = 0.0
        self._described: tuple[int, float] = 0, 0.0

    def send(
        self, view: Observation, picture: Picture, now_s: float, *, exact: bool
    ) -> tuple[EncodedLayer, list[bytes]] | None:
        """Queue it, unless the share is spent. Returns it, and the other packets that it needs."""
        if self._paid_s - now_s > self._interval_s / 4:
            return None
        # What is left of an older picture is stale. The backlog has it, if it is needed.
        unsent, self.queue = self.queue, deque()
        if unsent and self._keys and unsent[-1] in self._keys[-1].rendition.packets:
            self._keys.pop()
        renderer = DetailEncoder(picture, self._packer, min_iou=self._min_iou)
        rendition = renderer.exact if exact else renderer.sketch(self.budget_bytes)
        needs = self._packer.description(picture)
        is_due = self._is_time_to_describe(picture, needs, now_s)
        packets = [packet for packet in needs if is_due or packet in unsent]
        if rendition.stage != Stage.EXACT:
            if key := self._key_for(view, now_s):
                motion = view.motion_to(key.view)
                motion = np.eye(3) if motion is None else motion
                rendition = renderer.carried(rendition, key.rendition.cells, key.number, motion)
            if rendition.is_whole:
                self._keys.append(_Key(view, picture.caption.number, rendition, now_s))
            elif key:
                needs = needs + key.rendition.packets
        packets = packets + rendition.packets
        self.queue.extend(packets)
        cost = sum(len(packet) + self._overhead_bytes for packet in packets)
        self._paid_s = max(self._paid_s, now_s) + cost / self._bytes_s
        return rendition, needs

    def _is_time_to_describe(self, picture: Picture, packets: list[bytes], now_s: float) -> bool:
        number, said_s = self._described
        is_two_way = self._delivery.is_two_way(now_s)
        is_lost = is_two_way and self._delivery.lacking(packets)
        wait_s = _DESCRIBE_AGAIN_S if is_lost else _DESCRIBE_EVERY_S[is_two_way]
        if number == picture.caption.description_number and now_s - said_s < wait_s:
            return False
        self._described = picture.caption.description_number, now_s
        return True

    def _key_for(self, view: Observation, now_s: float) -> _Key | None:
        is_two_way = self._delivery.is_two_way(now_s)
        for key in reversed(self._keys):
            if (
                now_s - key.sent_s < _KEY_LIFE_S[is_two_way]
                and (view.description, view.mask.shape)
                == (key.view.description, key.view.mask.shape)
                and not (is_two_way and self._delivery.lacking(key.rendition.packets))
            ):
                return key
        return None
