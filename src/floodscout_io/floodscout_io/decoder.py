"""Pictures from a video's packets."""

import contextlib
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from floodscout_core.frame import MAX_SIDE_PX

MAX_PIXELS = {"max_pixels": str((MAX_SIDE_PX + 64) ** 2)}
# Before release 19, PyAV refuses a file whose tags are not UTF-8, unless it is told not to.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class Decoder:
    """Skips from damage to the next keyframe.

    A codec paints over what is missing with older pixels, and the frames that follow inherit
    them. A mask made from those would show ground as it no longer is.
    """

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self._stream = container, stream
        stream.codec_context.options = dict(MAX_PIXELS)
        self.packets = 0
        self.is_broken = self.has_resumed = False

    def __iter__(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux(self._stream):
                if not packet.size:
                    continue
                self.packets += 1
                if self.is_broken and packet.is_keyframe and not packet.is_corrupt:
                    self._stream.codec_context.flush_buffers()
                    self.is_broken, self.has_resumed = False, True
                if not self.is_broken:
                    yield from self._feed(packet)
        except av.FFmpegError:  # the container itself is damaged
            if not self.is_broken:
                yield from self._feed(None)
            self.is_broken = True
        if not self.is_broken:
            yield from self._feed(None)

    def _feed(self, packet: "av.Packet[Any] | None") -> Iterator[av.VideoFrame]:
        """Decode a packet. None, or damage, gives up the pictures held back for reordering."""
        pictures = None
        if packet is None or not packet.is_corrupt:
            with contextlib.suppress(av.FFmpegError):
                pictures = self._stream.decode(packet)
        if pictures is None:
            self.is_broken = True
            if packet is not None:
                yield from self._feed(None)
        for picture in pictures or ():
            if picture.is_corrupt:
                self.is_broken = True
                return
            yield picture
