"""The options of the link's two ends."""

from dataclasses import dataclass
from pathlib import Path

from floodscout_core.geometry.lens import LensSettings
from floodscout_core.images.frame import MAX_SIDE_PX
from floodscout_core.runtime.schema import Settings, option
from floodscout_core.storage.files import state_folder
from floodscout_io.autopilots.settings import FIX_DATUMS

MIN_PACKET_BYTES, MAX_PACKET_BYTES = 128, 1400
SIK_PACKET_BYTES = 220
"""With the five bytes before it, the largest MAVLink payload that a SiK radio keeps whole."""
MIN_CAP_BYTES_S, LEAST_FAST_CAP, SLOW_WINDOW_S = 30, 250, 20
FIRST_MAVLINK_TYPE = 32768
"""MAVLink leaves payload types from here on to experiments."""
ROS, MAVLINK = "ros", "mavlink:"
DRONE_RADIO, GROUND_RADIO = "udpout:127.0.0.1:14570", "udpin:127.0.0.1:14570"
_CLASSES = "floodnet, or a JSON class table. Empty takes that of the run that made the masks."
RADIO_FORMS = (
    "udpout:HOST:PORT, udpin:HOST:PORT, mavlink:udpout:HOST:PORT, mavlink:udpin:HOST:PORT or "
    "mavlink:DEVICE:BAUD"
)


@dataclass(frozen=True, kw_only=True)
class RadioSettings(Settings):
    radio: str = option(ROS, f"{RADIO_FORMS}. In a node, ros takes the link topics.")
    key_file: str = option("", "A file with the pre-shared key, the same at both ends.")
    allow_unkeyed: bool = option(
        False, "Listen beyond loopback with no key_file. Anyone there can then send false masks."
    )
    mavlink_system: int = option(
        0,
        "The vehicle's MAVLink system id. 0 takes that of the autopilot that is heard. 255 is the "
        "pilot's station.",
        bounds=(0, 254),
    )
    mavlink_message: str = option(
        "v2_extension",
        "The message that packets are sent in. tunnel holds 128 bytes. Both are received.",
        choices=("v2_extension", "tunnel"),
    )
    mavlink_type: int = option(
        45000,
        "Our payload type in that message, the same at both ends.",
        bounds=(FIRST_MAVLINK_TYPE, 65535),
    )

    @property
    def is_mavlink(self) -> bool:
        return self.radio.strip().lower().startswith(MAVLINK)


@dataclass(frozen=True, kw_only=True)
class SenderSettings(RadioSettings):
    drone: int = option(1, "Tells this drone from others on the ground.", bounds=(0, 255))
    cap_bytes_s: int = option(
        500,
        f"The most bytes a second, with MAVLink's or UDP's headers: in every second, or below "
        f"{LEAST_FAST_CAP} as a mean over every {SLOW_WINDOW_S} s.",
        bounds=(MIN_CAP_BYTES_S, 10_000_000),
    )
    packet_bytes: int = option(
        SIK_PACKET_BYTES,
        "The largest packet. It shrinks to fit the cap and the MAVLink message.",
        bounds=(MIN_PACKET_BYTES, MAX_PACKET_BYTES),
    )
    interval_s: float = option(
        1.0, "Between masks that are stored and sent live.", bounds=(0.05, 60.0)
    )
    min_iou: float = option(
        0.95,
        "The water IoU that a coarse picture keeps, unless it is off by under 0.1% of the frame. 1 "
        "is lossless.",
        bounds=(0.5, 1.0),
    )
    refine: bool = option(True, "Spend what is left of the cap on full detail.")
    store: str = option(
        "",
        "The store's file. Empty is drone-N.store in ~/.local/state/floodscout, or "
        "topics-drone-N.store there if the radio is ros.",
    )
    store_mb: int = option(256, "The most that the store's masks take, in MB.", bounds=(1, 16_000))
    photos_mb: int = option(
        1024, "The most that its photos take beside them. 0 keeps none.", bounds=(0, 256_000)
    )
    measure_height: bool = option(
        True, "Measure the height above the ground and the heading from the camera's images."
    )
    allow_unkeyed_requests: bool = option(
        False, "Take requests with no key_file. Anyone in reach can then get photos, or set a task."
    )

    @property
    def store_path(self) -> Path:
        """`store`, or else this drone's file under XDG_STATE_HOME."""
        # A simulated link must neither take what a real flight owes, nor leave masks for one.
        prefix = "topics-" if self.radio == ROS else ""
        usual = state_folder() / f"{prefix}drone-{self.drone}.store"
        return Path(self.store or usual).expanduser()


@dataclass(frozen=True, kw_only=True)
class DownlinkSettings(LensSettings, SenderSettings):
    fix_datum: str = option(
        "ellipsoid",
        "What the altitude on `fix` is above. ArduPilot's DDS topics give sea-level.",
        choices=FIX_DATUMS,
    )
    camera_delay_s: float = option(
        0.0,
        "How much later than the exposure the camera's driver stamps its images.",
        bounds=(0.0, 5.0),
        live=True,
    )


@dataclass(frozen=True, kw_only=True)
class SendSettings(SenderSettings):
    store: str = option("", "A store to keep the masks in, and to send the backlog of.")
    classes: str = option("", _CLASSES)
    linger_s: float = option(
        30.0, "The longest that it goes on after the last mask.", bounds=(0.0, 1e6)
    )


@dataclass(frozen=True, kw_only=True)
class PackSettings(Settings):
    packet_bytes: int = option(
        249, "The largest packet.", bounds=(MIN_PACKET_BYTES, MAX_PACKET_BYTES)
    )
    max_width: int = option(
        MAX_SIDE_PX, "Wider masks are coarsened to this many cells.", bounds=(1, MAX_SIDE_PX)
    )
    classes: str = option("", _CLASSES)
    key_file: str = option("", "A file with a pre-shared key to encrypt the packets with.")
