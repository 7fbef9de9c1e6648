"""Fast DDS's settings for large images.

Its shared memory has 512 kB for each writer, so a best-effort 720p frame overwrites its own
start. Our writers get more. A camera driver's cannot be changed from here, so its reader asks for
UDP, where the buffer is the reader's own. Other middlewares ignore these variables.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path

PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_USERS_OWN = PROFILE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS"
_LEAST_BUFFER_BYTES, _LEAST_SHARED_BYTES = 4 * 2**20, 512 * 2**20


def has_udp_buffers() -> bool:
    limit = Path("/proc/sys/net/core/rmem_max")
    return limit.exists() and int(limit.read_text()) >= _LEAST_BUFFER_BYTES


def image_environment(
    config: Path, environment: Mapping[str, str], *, reads_a_driver: bool
) -> dict[str, str]:
    """What to add for a node that handles images. A user's own settings are left alone."""
    if any(map(environment.get, _USERS_OWN)):
        return {}
    if reads_a_driver and has_udp_buffers() and not environment.get("ROS_STATIC_PEERS"):
        reach = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"
        as_in_humble = (
            {"ROS_LOCALHOST_ONLY": ""} if environment.get("ROS_LOCALHOST_ONLY") == "1" else {}
        )
        if reach == "LOCALHOST" or as_in_humble:
            # ROS would add shared memory again. The profile keeps to this machine in its place.
            return {
                PROFILE: str(config / "fastdds_udp_localhost.xml"),
                "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
                **as_in_humble,
            }
        if reach == "SUBNET":
            return {PROFILE: str(config / "fastdds_udp.xml")}
    is_roomy = shutil.disk_usage("/dev/shm").free >= _LEAST_SHARED_BYTES  # not so in a container
    return {PROFILE: str(config / "fastdds.xml")} if is_roomy else {}
