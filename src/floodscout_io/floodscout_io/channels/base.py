"""What is asked of a way in and out of the process."""

from typing import Any, Protocol

MOST_READS = 256
"""In one call, so that a flood cannot starve the rest of the work."""


class Transport(Protocol):
    """`send` and `receive` never wait for long. Either may raise OSError, and work again later."""

    overhead_bytes: int
    """What it adds to each packet on the radio."""
    max_packet_bytes: int

    def send(self, packet: bytes, to: Any = None) -> None:
        """`to` is a source that `receive` gave."""

    def receive(self) -> list[tuple[bytes, Any]]:
        """What has arrived, each with its source."""

    def close(self) -> None: ...
