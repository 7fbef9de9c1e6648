"""Pictures from a video's packets."""

import contextlib
import math
import os
from collections import deque
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from floodscout_core.images.frame import MAX_SIDE_PX
from floodscout_io.recordings.video_packets import Step, Wanted, needed_packets

_MOST_THREADS, _MOST_B_FRAMES = 8, 16
MAX_PIXELS = {"max_pixels": str((MAX_SIDE_PX + 64) ** 2)}
# Before release 19, PyAV refuses a file whose tags are not UTF-8, unless it is told not to.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class DamageSuspectedError(Exception):
    """Frames that are decoded side by side report damage late, and not where it began.

    The pictures so far are sound. Decode the video again without `parallel` for the rest.
    """


class FalseKeyframeError(Exception):
    """A packet that the file calls a keyframe gave no whole picture, as with intra refresh.

    The pictures so far are sound. Decode the video again without `wanted` for the rest.
    """


class VideoDecoder:
    """Skips from damage to the next keyframe.

    A codec paints over what is missing with older pixels, and the frames that follow inherit
    them. A mask made from those would show ground as it no longer is.

    With `wanted`, it decodes only what those frames rest on, gives some others too, and may raise
    FalseKeyframeError.
    With `parallel`, it decodes several frames at once, and may raise DamageSuspectedError.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: VideoStream,
        *,
        wanted: Wanted | None = None,
        parallel: bool = False,
    ) -> None:
        self._container, self._stream = container, stream
        self._wanted, self._is_parallel = wanted, parallel
        codec = stream.codec_context
        strictness = {"err_detect": "explode"} if parallel else {}
        codec.options = {**MAX_PIXELS, **strictness}
        if parallel:
            codec.thread_type = "FRAME"
            codec.thread_count = min((os.cpu_count() or 1) + 1, _MOST_THREADS)
        self._reordering, self.packets = _Reordering(), 0
        self._restart_pts: int | None = None
        self.is_broken = self.has_resumed = self._is_cut_short = False

    def __iter__(self) -> Iterator[av.VideoFrame]:
        codec, packets = self._stream.codec_context, self._packets()
        steps = needed_packets(packets, self._wanted) if self._wanted else map(Step, packets)
        for packet, is_wanted, follows_a_gap in steps:
            if follows_a_gap and not self.is_broken:
                yield from self._feed(None)
                codec.flush_buffers()
                self._restart_pts = packet.pts
            if self.is_broken and packet.is_keyframe and not packet.is_corrupt:
                codec.flush_buffers()
                self.is_broken, self.has_resumed = False, True
            # In H.265, a frame that is marked as no reference may still be one for a higher layer.
            if codec.name == "h264":
                codec.skip_frame = "DEFAULT" if is_wanted else "NONREF"
            if not self.is_broken:
                self._reordering.note(packet)
                yield from self._feed(packet)
        if not self.is_broken:
            yield from self._feed(None)
        self.is_broken |= self._is_cut_short

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        try:
            for packet in self._container.demux(self._stream):
                if packet.size:
                    self.packets += 1
                    yield packet
        except av.FFmpegError:  # the container itself is damaged
            self._is_cut_short = True

    def _feed(self, packet: "av.Packet[Any] | None") -> Iterator[av.VideoFrame]:
        """Decode a packet. None, or damage, gives up the pictures held back for reordering."""
        pictures, is_whole = None, packet is None or not packet.is_corrupt
        if is_whole:
            with contextlib.suppress(av.FFmpegError):
                pictures = self._stream.decode(packet)
            if self._is_parallel and (pictures is None or any(p.is_corrupt for p in pictures)):
                raise DamageSuspectedError
        if pictures is None:
            self.is_broken = True
            if packet is not None:
                yield from self._feed(None)
        for picture in pictures or ():
            if picture.pts == self._restart_pts and picture.pict_type == PictureType.I:
                self._restart_pts = None
            elif self._restart_pts is not None:
                raise FalseKeyframeError
            if picture.is_corrupt:
                self.is_broken = True
                self._reordering.take()
                return
            yield from self._reordering.vouched_for(picture)
        if packet is None:
            if self._restart_pts is not None:
                raise FalseKeyframeError
            yield from self._reordering.take()


class _Reordering:
    """Holds back a B-frame until the later frame that it rests on has proved sound.

    A codec marks damage only on the frame that has it, and gives frames in the order shown.
    """

    def __init__(self) -> None:
        self._latest_pts = -math.inf
        self._early: deque[int] = deque(maxlen=4 * _MOST_B_FRAMES)
        self._held: list[av.VideoFrame] = []

    def note(self, packet: "av.Packet[Any]") -> None:
        if packet.pts is None:
            return
        if packet.pts < self._latest_pts and not packet.is_keyframe:
            self._early.append(packet.pts)
        else:
            self._latest_pts = packet.pts

    def vouched_for(self, picture: av.VideoFrame) -> list[av.VideoFrame]:
        self._held.append(picture)
        is_early = picture.pts in self._early and len(self._held) <= _MOST_B_FRAMES
        return [] if is_early else self.take()

    def take(self) -> list[av.VideoFrame]:
        held, self._held = self._held, []
        return held
