"""From the `radio` option to a transport."""

import re

from floodscout_core.errors import InputError
from floodscout_link.settings import RADIO_FORMS, RadioSettings
from floodscout_link.transports.base import Transport
from floodscout_link.transports.serial_port import SerialPort
from floodscout_link.transports.udp import Udp

_UDP = re.compile(r"(mavlink:)?udp(in|out):(?://)?\[?([^\s\[\]]+)\]?:([0-9]{1,5})", re.IGNORECASE)
_SERIAL = re.compile(r"mavlink:(?!udp|tcp)(.+)[:,]([1-9][0-9]{2,6})", re.IGNORECASE)


def open_transport(settings: RadioSettings, *, on_ground: bool) -> Transport:
    radio = settings.radio.strip()
    channel: Transport
    try:
        if (udp := _UDP.fullmatch(radio)) and 0 < int(udp[4]) < 65536:
            listen = udp[2].lower() == "in"
            # A MAVLink router does speak first, so a drone may listen for one.
            if listen != on_ground and (on_ground or not udp[1]):
                raise InputError(
                    f"nothing would pass through {radio}, since the ground never speaks first: "
                    "give udpout on the drone and udpin on the ground"
                )
            channel = Udp(udp[3], int(udp[4]), listen=listen)
            if not udp[1]:
                return channel
        elif port := _SERIAL.fullmatch(radio):
            channel = SerialPort(port[1], int(port[2]))
        else:
            raise InputError(f"the radio {radio!r} is not understood: give {RADIO_FORMS}")
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot open the radio {radio} ({error}): check the address, and that no other "
            "program holds it"
        ) from error
    from floodscout_link.transports import mavlink  # its dialect takes a while to import

    component = mavlink.GROUND_COMPONENT if on_ground else mavlink.DRONE_COMPONENT
    return mavlink.Mavlink(channel, settings, component=component)
