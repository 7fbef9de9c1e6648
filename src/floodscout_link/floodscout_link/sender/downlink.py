"""A sender on a transport."""

from collections.abc import Callable

from floodscout_io.channels.base import Transport
from floodscout_link.codec.cost import compile_kernels
from floodscout_link.sender.sender import Sender
from floodscout_link.settings import SenderSettings

STEP_S = 0.02


class Downlink:
    """Takes over the transport, and closes it. Call `step` every STEP_S."""

    def __init__(
        self, settings: SenderSettings, transport: Transport, clock: Callable[[], float]
    ) -> None:
        self._transport, self._clock = transport, clock
        try:
            self.sender = Sender(
                settings,
                overhead_bytes=transport.overhead_bytes,
                max_packet_bytes=transport.max_packet_bytes,
            )
        except BaseException:
            transport.close()
            raise
        compile_kernels()

    def step(self) -> None:
        """Encode, take replies, and send what the cap allows. A radio's fault goes to `health`."""
        sender, clock = self.sender, self._clock
        sender.work(clock())
        try:
            for packet, _ in self._transport.receive():
                sender.hear(packet, clock())
            while outgoing := sender.next_packet(clock()):
                self._transport.send(outgoing)
        except OSError as error:
            sender.fail(f"the radio fails ({error}): check its cable or its network")

    def close(self) -> None:
        self.sender.close()
        self._transport.close()
