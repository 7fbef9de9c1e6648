"""The options of the camera node."""

from dataclasses import dataclass

from floodscout_core.images.frame import MAX_SIDE_PX, MIN_SIDE_PX
from floodscout_core.runtime.schema import Settings, option


@dataclass(frozen=True, kw_only=True)
class StreamSettings(Settings):
    url: str = option("", "The camera's stream, as in rtsp://192.168.144.25:8554/main.264.")
    transport: str = option("tcp", "How RTSP carries the video.", choices=("tcp", "udp"))
    delay_s: float = option(
        0.0,
        "From the exposure to the picture's arrival here. It is taken off the stamps.",
        bounds=(0.0, 5.0),
        live=True,
    )
    max_width: int = option(
        1280, "Wider pictures are scaled down to this.", bounds=(2 * MIN_SIDE_PX, MAX_SIDE_PX)
    )
    frame_id: str = option("camera_optical_frame", "For the images' headers.")
