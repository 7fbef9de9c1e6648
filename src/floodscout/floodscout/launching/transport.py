"""Fast DDS's settings for large images. Other middlewares ignore them.

Its shared memory has 512 kB for each writer, so a best-effort 720p frame overwrites its own start.
Our writers get more. A camera driver's cannot be changed from here, so the reader of its topic
asks for UDP, where the buffer is the reader's own.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import quoteattr

PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_USERS_OWN = PROFILE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS"
_LEAST_BUFFER_BYTES, _LEAST_SHARED_BYTES = 4 * 2**20, 512 * 2**20

_READERS_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared</transport_id><type>SHM</type><segment_size>{shared}</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id><type>UDPv4</type>
      <receiveBufferSize>33554432</receiveBufferSize>{interfaces}
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="floodscout" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>shared</transport_id><transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>{discovery}
    </rtps>
  </participant>
  <data_reader {which}>
    <unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>
  </data_reader>
</profiles>
"""
_LOOPBACK = "<locator><udpv4><address>127.0.0.1</address></udpv4></locator>"
_ON_THIS_MACHINE = {
    "interfaces": "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
    "<maxInitialPeersRange>32</maxInitialPeersRange>",
    "discovery": f"<builtin><initialPeersList>{_LOOPBACK}</initialPeersList>"
    f"<metatrafficUnicastLocatorList>{_LOOPBACK}</metatrafficUnicastLocatorList></builtin>",
}


def has_udp_buffers() -> bool:
    """Whether the kernel allows receive buffers large enough for whole images."""
    limit = Path("/proc/sys/net/core/rmem_max")
    return limit.exists() and int(limit.read_text()) >= _LEAST_BUFFER_BYTES


def for_writer(config: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to the environment of a node that publishes images or masks."""
    is_ours = _has_shared_memory() and not any(map(environment.get, _USERS_OWN))
    return {PROFILE: str(config / "fastdds.xml")} if is_ours else {}


def for_reader(topic: str | None, scratch: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The same for the reader of a driver's `topic`, or of any. Empty if it cannot help."""
    reach = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"
    is_usual = reach in ("SUBNET", "LOCALHOST") and not environment.get("ROS_STATIC_PEERS")
    if any(map(environment.get, _USERS_OWN)) or not (is_usual and has_udp_buffers()):
        return {}
    # To keep to this machine, ROS would set up its own small buffers. The profile does it instead.
    added = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT"} if reach == "LOCALHOST" else {}
    if environment.get("ROS_LOCALHOST_ONLY") == "1":
        added["ROS_LOCALHOST_ONLY"] = ""
    path = scratch / "fastdds_reader.xml"
    path.write_text(
        _READERS_PROFILE.format(
            shared=2**25 if _has_shared_memory() else 2**21,
            which=f"profile_name={quoteattr(topic or 'any')}"
            + ' is_default_profile="true"' * (not topic),
            **(_ON_THIS_MACHINE if added else dict.fromkeys(_ON_THIS_MACHINE, "")),
        )
    )
    return added | {PROFILE: str(path)}


def _has_shared_memory() -> bool:
    """A container has 64 MB, unless it is given more."""
    return shutil.disk_usage("/dev/shm").free >= _LEAST_SHARED_BYTES
