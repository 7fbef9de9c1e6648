"""Pictures from a video's packets."""

import contextlib
import itertools
from collections.abc import Collection, Container, Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from floodscout_core.images.frame import MAX_SIDE_PX

MAX_PIXELS = {"max_pixels": str((MAX_SIDE_PX + 64) ** 2)}
# Before release 19, PyAV refuses a file whose tags are not UTF-8, unless it is told not to.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class VideoDecoder:
    """Skips from damage to the next keyframe.

    A codec paints over what is missing with older pixels, and the frames that follow inherit
    them. A mask made from those would show ground as it no longer is.

    The packets whose positions are in `skipped` are not decoded. A keyframe must follow them.
    """

    def __init__(
        self, container: InputContainer, stream: VideoStream, *, skipped: Container[int] = ()
    ) -> None:
        self._container, self._stream, self._skipped = container, stream, skipped
        stream.codec_context.options = dict(MAX_PIXELS)
        self.packets = 0
        self.is_broken = self.has_resumed = False

    def __iter__(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux(self._stream):
                if not packet.size:
                    continue
                self.packets += 1
                if self.packets - 1 in self._skipped:
                    if self.packets - 2 not in self._skipped and not self.is_broken:
                        yield from self._feed(None)
                        self._stream.codec_context.flush_buffers()
                    continue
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


class Shortcut(NamedTuple):
    """How to decode some of a video's frames without the rest."""

    numbers: dict[int | None, int]
    """Each frame's number from 0, by its presentation time."""
    skipped: set[int]
    """The positions of the packets that no wanted frame rests on."""


def find_shortcut(
    container: InputContainer, stream: VideoStream, wanted: Collection[int]
) -> Shortcut | None:
    """It reads the packets and decodes none. None unless each is known to be one frame."""
    if "mp4" not in container.format.name:
        return None
    times: list[int] = []
    keyframes = set()
    try:
        for packet in container.demux(stream):
            if not packet.size:
                continue
            if packet.pts is None or packet.is_discard:
                return None
            if packet.is_keyframe:
                keyframes.add(len(times))
            times.append(packet.pts)
    except av.FFmpegError:
        return None
    numbers: dict[int | None, int] = {pts: number for number, pts in enumerate(sorted(times))}
    if 0 not in keyframes or numbers[times[0]] or len(numbers) < len(times):
        return None
    # Frames that follow a keyframe but are shown before it rest on the frames before it too.
    earliest_to_come = list(itertools.accumulate(reversed(times), min))[::-1]
    skipped, is_needed = set(), False
    for position in range(len(times) - 1, 0, -1):
        is_needed = is_needed or numbers[times[position]] in wanted
        if not is_needed:
            skipped.add(position)
        if position in keyframes and earliest_to_come[position] == times[position]:
            is_needed = False
    return Shortcut(numbers, skipped)
