"""The live frame: the newest mask, in a fixed share of the link."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from floodscout_core.masks.posed_mask import PosedMask
from floodscout_link.codec.detail import DetailEncoder, EncodedLayer, Stage
from floodscout_link.protocol.mask_frame import MaskFrame
from floodscout_link.protocol.metadata import StreamMetadata
from floodscout_link.protocol.packets import Packer
from floodscout_link.sender.delivery import DeliveryTracker
from floodscout_link.settings import SenderSettings

_METADATA_EVERY_S = {False: 10.0, True: 30.0}
_KEYFRAME_LIFE_S = {False: 3.5, True: 15.0}
"""Without and with acknowledgements. A lost keyframe leaves its part unknown for as long."""
_METADATA_AGAIN_S = 2.5
_SHARE = 0.6


@dataclass(frozen=True)
class _Keyframe:
    """A frame that went whole. Later ones are predicted from it, and never from each other."""

    posed: PosedMask
    number: int
    layer: EncodedLayer
    sent_s: float


class Live:
    """`overhead_bytes` is what the transport adds to a packet."""

    def __init__(
        self,
        settings: SenderSettings,
        delivery: DeliveryTracker,
        packer: Packer,
        overhead_bytes: int,
    ) -> None:
        self.queue: deque[bytes] = deque()
        self._delivery, self._packer, self._min_iou = delivery, packer, settings.min_iou
        self._bytes_s, self._interval_s = _SHARE * settings.cap_bytes_s, settings.interval_s
        self._overhead_bytes = overhead_bytes
        packet_share = packer.packet_bytes / (packer.packet_bytes + overhead_bytes)
        self.budget_bytes = self._bytes_s * self._interval_s * packet_share
        self._keyframes: deque[_Keyframe] = deque(maxlen=3)
        self._paid_s = 0.0
        self._metadata_sent: tuple[int, float] = 0, 0.0

    def send(
        self, posed: PosedMask, frame: MaskFrame, now_s: float, *, exact: bool
    ) -> tuple[EncodedLayer, list[bytes]] | None:
        """Queue it, unless the share is spent. Returns it, and the other packets that it needs."""
        if self._paid_s - now_s > self._interval_s / 4:
            return None
        # What is left of an older frame is stale. The backlog has it, if it is needed.
        unsent, self.queue = self.queue, deque()
        if unsent and self._keyframes and unsent[-1] in self._keyframes[-1].layer.packets:
            self._keyframes.pop()
        encoder = DetailEncoder(frame, self._packer, min_iou=self._min_iou)
        layer = encoder.exact if exact else encoder.preview(self.budget_bytes)
        needs = self._packer.metadata(frame)
        is_due = self._is_metadata_due(frame, needs, now_s)
        packets = [packet for packet in needs if is_due or packet in unsent]
        if layer.stage != Stage.EXACT:
            if keyframe := self._keyframe_for(posed, now_s):
                motion = posed.motion_to(keyframe.posed)
                motion = np.eye(3) if motion is None else motion
                layer = encoder.inter_frame(layer, keyframe.layer.cells, keyframe.number, motion)
            if layer.is_whole:
                self._keyframes.append(_Keyframe(posed, frame.header.number, layer, now_s))
            elif keyframe:
                needs = needs + keyframe.layer.packets
        packets = packets + layer.packets
        self.queue.extend(packets)
        cost = sum(len(packet) + self._overhead_bytes for packet in packets)
        self._paid_s = max(self._paid_s, now_s) + cost / self._bytes_s
        return layer, needs

    def _is_metadata_due(self, frame: MaskFrame, packets: list[bytes], now_s: float) -> bool:
        number, said_s = self._metadata_sent
        is_two_way = self._delivery.is_two_way(now_s)
        is_lost = is_two_way and self._delivery.lacking(packets)
        wait_s = _METADATA_AGAIN_S if is_lost else _METADATA_EVERY_S[is_two_way]
        if number == frame.header.metadata_number and now_s - said_s < wait_s:
            return False
        self._metadata_sent = frame.header.metadata_number, now_s
        return True

    def _keyframe_for(self, posed: PosedMask, now_s: float) -> _Keyframe | None:
        is_two_way = self._delivery.is_two_way(now_s)
        for keyframe in reversed(self._keyframes):
            if (
                now_s - keyframe.sent_s < _KEYFRAME_LIFE_S[is_two_way]
                and StreamMetadata.of(posed) == StreamMetadata.of(keyframe.posed)
                and posed.mask.shape == keyframe.posed.mask.shape
                and not (is_two_way and self._delivery.lacking(keyframe.layer.packets))
            ):
                return keyframe
        return None
