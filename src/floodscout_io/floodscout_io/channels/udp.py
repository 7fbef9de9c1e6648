"""One packet in each datagram."""

import socket
from typing import Any

from floodscout_io.channels.base import MOST_READS

_HEADER_BYTES = {socket.AF_INET: 28, socket.AF_INET6: 48}
_MAX_DATAGRAM_BYTES = 65535


class Udp:
    """One that listens sends to whoever spoke last. One that does not hears its peer alone."""

    max_packet_bytes = 1400  # with its headers, it fits any network's frame

    def __init__(self, host: str, port: int, *, listen: bool) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        self.overhead_bytes = _HEADER_BYTES[family]
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._listens, self._peer = listen, None if listen else address
        self._is_connected = False
        if listen:
            try:
                self._socket.bind(address)
            except OSError:
                self.close()
                raise

    def send(self, packet: bytes, to: Any = None) -> None:
        """One that listens raises OSError until it has heard someone, unless `to` is given."""
        if self._listens:
            if not (peer := to or self._peer):
                raise OSError("udpin has heard no one to send to")
            self._socket.sendto(packet, peer)
            return
        if not self._is_connected and self._peer:  # not at the start: the network may come later
            self._socket.connect(self._peer)
            self._is_connected = True
        try:
            self._socket.send(packet)
        except ConnectionRefusedError:  # it tells of an earlier datagram, which found no listener
            self._socket.send(packet)

    def receive(self) -> list[tuple[bytes, Any]]:
        """At most `MOST_READS` datagrams, each with its sender's address."""
        heard = []
        for _ in range(MOST_READS if self._listens or self._is_connected else 0):
            try:
                heard.append(self._socket.recvfrom(_MAX_DATAGRAM_BYTES))
            except BlockingIOError:
                break
            except ConnectionError:  # the other end is not running, which is an outage like any
                continue
        if heard and self._listens:
            self._peer = heard[-1][1]
        return heard

    def close(self) -> None:
        self._socket.close()
