"""A network camera's pictures, through lost packets and lost connections."""

import math
import re
import threading
import time
from collections.abc import Callable

import av
import numpy as np

from floodscout_core.errors import InputError
from floodscout_core.images.frame import Image, check_size
from floodscout_core.runtime.health import Health, Level
from floodscout_io.cameras.settings import StreamSettings
from floodscout_io.recordings.video_decoder import ANY_TAGS, MAX_PIXELS, VideoDecoder

_TIMEOUT_S, _RETRY_S, _SILENCE_S, _FAULT_SHOWS_S = 3.0, 0.5, 3.0, 5.0
_MOST_BEHIND_S = 2.0
_DRIFT = 1e-3
"""How much slower than ours the camera's clock may run."""


def without_secrets(url: str) -> str:
    """Only its host and port, since cameras take passwords in the path and the query too."""
    if not (found := re.fullmatch(r"(rtsps?://)(?:[^/?\s]*@)?([^/?@\s]+)([/?]\S*)?", url, re.I)):
        raise InputError("url is not understood: give rtsp://HOST:PORT/PATH")
    if not re.fullmatch(r"(\[[^\]]+\]|[^:]+)(:[0-9]+)?", found[2]):
        raise InputError("url has no clear host: write a password's / as %2F, and its ? as %3F")
    return found[1] + found[2]


def to_image(picture: av.VideoFrame, max_width: int) -> Image:
    """RGB, scaled down if it is wider than that. Raises InputError for a size out of limits."""
    check_size(picture.width, picture.height, name="the camera's picture")
    width = min(picture.width, max_width)
    height = round(picture.height * width / picture.width)
    scaled = picture.reformat(width, height, "rgb24", interpolation="AREA")
    return np.asarray(scaled.to_ndarray(), np.uint8)


class Stream:
    """Calls `take`, on its own thread, with each whole picture and its `time.monotonic`.

    That time is when the picture would have come had nothing held it up on the way.
    """

    def __init__(
        self, settings: StreamSettings, take: Callable[[av.VideoFrame, float], None]
    ) -> None:
        self._url, self._take = settings.url.strip(), take
        self.name = without_secrets(self._url)
        self._url = re.sub(r"^\w+", lambda scheme: scheme[0].lower(), self._url)
        self._options = {
            "rtsp_transport": settings.transport,
            "allowed_media_types": "video",
            "analyzeduration": "100000",
            "max_delay": "100000",
            "buffer_size": "4000000",
            **MAX_PIXELS,
        }
        self.pictures = self.connections = 0
        self._heard_s, self._fault_s = time.monotonic(), -math.inf
        self._fault = "it sends no whole picture"
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Waits for its thread, at most as long as a silent camera could hold that up."""
        self._stop.set()
        self._thread.join(_TIMEOUT_S + _RETRY_S)

    def health(self, now_s: float) -> Health:
        """`now_s` is `time.monotonic`. No message holds the camera's password."""
        values: dict[str, object] = {"pictures": self.pictures, "connections": self.connections}
        if now_s - self._heard_s > _SILENCE_S:
            return Health(Level.ERROR, f"no pictures from {self.name}: {self._fault}", values)
        if now_s - self._fault_s < _FAULT_SHOWS_S:
            return Health(Level.WARN, f"reconnecting to {self.name}: {self._fault}", values)
        return Health(Level.OK, "streaming" if self.pictures else "connecting", values)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                fault = self._watch()
            except (av.FFmpegError, OSError) as error:  # its own text holds the password
                is_late = isinstance(error, av.error.ExitError)
                cause = "no answer" if is_late else error.strerror
                fault = f"{cause}: check the address, the password and the cable"
            except Exception as error:  # nothing may end the retries
                fault = type(error).__name__
            self._fault, self._fault_s = fault, time.monotonic()
            self._stop.wait(_RETRY_S)

    def _watch(self) -> str:
        """Returns why it ended."""
        with av.open(self._url, options=self._options, timeout=_TIMEOUT_S, **ANY_TAGS) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                return "it has no video that can be decoded: set the camera to H.264 or H.265"
            self.connections += 1
            stream = container.streams.video[0]
            decoder = VideoDecoder(container, stream)
            decoder.is_broken = True  # what comes before the first keyframe rests on nothing
            offset_s, last_s = math.inf, -math.inf
            for picture in decoder:
                if self._stop.is_set():
                    break
                time_s = self._heard_s = time.monotonic()
                if picture.pts is not None and stream.time_base:
                    theirs_s = float(picture.pts * stream.time_base)
                    drift_s = _DRIFT * (theirs_s - last_s) if theirs_s > last_s else math.inf
                    offset_s, last_s = min(offset_s + drift_s, time_s - theirs_s), theirs_s
                    if time_s - (theirs_s + offset_s) > _MOST_BEHIND_S:
                        return "it fell behind: lower the camera's resolution or bit rate"
                    time_s = theirs_s + offset_s
                self.pictures += 1
                self._take(picture, time_s)
        return "the stream ended"
