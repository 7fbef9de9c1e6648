"""Addresses as users give them: udpin:HOST:PORT, udpout:HOST:PORT or DEVICE:BAUD."""

import ipaddress
import re
from typing import NamedTuple

from floodscout_core.errors import InputError
from floodscout_io.channels.base import Transport
from floodscout_io.channels.serial_port import SerialPort
from floodscout_io.channels.udp import Udp

_UDP = re.compile(r"(udpin|udpout):(?://)?\[?([^\s\[\]]+)\]?:([0-9]{1,5})", re.IGNORECASE)
_SERIAL = re.compile(r"(?!udp|tcp)(.+)[:,]([1-9][0-9]{2,6})", re.IGNORECASE)


def is_loopback(host: str) -> bool:
    """Whether only this computer can reach it. No name is looked up, since that can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Address(NamedTuple):
    kind: str
    """udpin, udpout or serial."""
    place: str
    number: int

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """None if the text has none of the three forms."""
        if (udp := _UDP.fullmatch(text)) and 0 < int(udp[3]) < 65536:
            return cls(udp[1].lower(), udp[2], int(udp[3]))
        port = _SERIAL.fullmatch(text)
        return cls("serial", port[1], int(port[2])) if port else None

    @property
    def is_exposed(self) -> bool:
        """Whether it listens where other computers can reach it."""
        return self.kind == "udpin" and not is_loopback(self.place)

    def open(self, *, name: str) -> Transport:
        """Raises InputError, which calls it by `name`, if it cannot be opened."""
        try:
            if self.kind == "serial":
                return SerialPort(self.place, self.number)
            return Udp(self.place, self.number, listen=self.kind == "udpin")
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open {name} ({error}): check the address, and that no other program "
                "holds it"
            ) from error
