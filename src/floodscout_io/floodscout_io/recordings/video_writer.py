"""H.264 video that stays readable when its writer is killed."""

from fractions import Fraction
from pathlib import Path

import av
import cv2

from floodscout_core.images.frame import Image, size_of
from floodscout_core.images.yuv import YuvImage
from floodscout_io.recordings.video_image import BT601, BT709, FULL_RANGE, LIMITED_RANGE, planes_of

_TIME_BASE = Fraction(1, 90_000)
_LONGEST_TICKS = 3600 * 90_000
_CHEAPEST = {"preset": "ultrafast", "qp": "30", "threads": "1"}


class VideoWriter:
    """Writes half-second fragments, which closing turns into an ordinary MP4.

    Without `crf`, x264's measure of quality, it encodes as cheaply as it can, on one thread.
    """

    def __init__(
        self, path: Path, *, size: tuple[int, int], rate_hz: float, crf: int | None = None
    ) -> None:
        options = {"movflags": "hybrid_fragmented", "frag_duration": "500000", "flush_packets": "1"}
        self._container = av.open(str(path.absolute()), "w", format="mp4", options=options)
        effort = _CHEAPEST if crf is None else {"preset": "superfast", "crf": str(crf)}
        self._stream = self._container.add_stream(
            "libx264",
            rate=Fraction(rate_hz).limit_denominator(1001),
            options={"tune": "zerolatency", **effort},
        )
        self._size = size[0] // 2 * 2, size[1] // 2 * 2
        codec = self._stream.codec_context
        codec.width, codec.height = self._size
        codec.pix_fmt, codec.time_base = "yuv420p", _TIME_BASE
        self._period = round(1 / rate_hz / _TIME_BASE)
        self._last: tuple[int, int] | None = None

    def write(self, image: Image | YuvImage, time_s: float) -> None:
        """Frames keep their spacing. Where time stops, leaps or runs back, one period passes."""
        tick, stamp = round(time_s / _TIME_BASE), 0
        if self._last:
            elapsed = tick - self._last[0]
            stamp = self._last[1] + (elapsed if 0 < elapsed < _LONGEST_TICKS else self._period)
        picture, self._last = self._picture(image), (tick, stamp)
        picture.pts, picture.time_base = stamp, _TIME_BASE
        self._container.mux(self._stream.encode(picture))

    def _picture(self, image: Image | YuvImage) -> av.VideoFrame:
        """The first picture sets the video's colour space."""
        codec = self._stream.codec_context
        if not isinstance(image, YuvImage):
            sized = image if size_of(image) == self._size else cv2.resize(image, self._size)
            levels = cv2.cvtColor(sized, cv2.COLOR_RGB2YUV_I420)
            return av.VideoFrame.from_ndarray(levels, format="yuv420p")
        if not self._last:
            codec.colorspace = BT709 if image.is_bt709 else BT601
            codec.color_range = FULL_RANGE if image.is_full_range else LIMITED_RANGE
        planes = (image if size_of(image) == self._size else image.shrunk(self._size)).planes
        picture = av.VideoFrame(*self._size, "yuv420p")
        for target, plane in zip(planes_of(picture), planes, strict=True):
            target[:] = plane
        return picture

    def close(self) -> None:
        """Flushes the encoder and writes the index. The file is closed even if that fails."""
        try:
            self._container.mux(self._stream.encode(None))
        finally:
            self._container.close()
