"""H.264 video that stays readable when its writer is killed."""

from fractions import Fraction
from pathlib import Path

import av
import cv2

from floodscout_core.images.frame import Image

_TIME_BASE = Fraction(1, 90_000)
_LONGEST_TICKS = 3600 * 90_000


class VideoWriter:
    """Writes half-second fragments, which closing turns into an ordinary MP4."""

    def __init__(self, path: Path, *, size: tuple[int, int], rate_hz: float, crf: int = 25) -> None:
        options = {"movflags": "hybrid_fragmented", "frag_duration": "500000", "flush_packets": "1"}
        self._container = av.open(str(path.absolute()), "w", format="mp4", options=options)
        self._stream = self._container.add_stream(
            "libx264",
            rate=Fraction(rate_hz).limit_denominator(1001),
            options={"preset": "superfast", "tune": "zerolatency", "crf": str(crf)},
        )
        self._size = size[0] // 2 * 2, size[1] // 2 * 2
        codec = self._stream.codec_context
        codec.width, codec.height = self._size
        codec.pix_fmt, codec.time_base = "yuv420p", _TIME_BASE
        self._period = round(1 / rate_hz / _TIME_BASE)
        self._last: tuple[int, int] | None = None

    def write(self, image: Image, time_s: float) -> None:
        """Frames keep their spacing. Where time stops, leaps or runs back, one period passes."""
        tick, stamp = round(time_s / _TIME_BASE), 0
        if self._last:
            elapsed = tick - self._last[0]
            stamp = self._last[1] + (elapsed if 0 < elapsed < _LONGEST_TICKS else self._period)
        self._last = tick, stamp
        picture = av.VideoFrame.from_ndarray(cv2.resize(image, self._size), format="rgb24")
        picture.pts, picture.time_base = stamp, _TIME_BASE
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        """Flushes the encoder and writes the index. The file is closed even if that fails."""
        try:
            self._container.mux(self._stream.encode(None))
        finally:
            self._container.close()
