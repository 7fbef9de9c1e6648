"""A serial port, as a stream of bytes for MAVLink to frame."""

from typing import Any

import serial

_WRITE_TIMEOUT_S = 0.05
_READ_BYTES = 16384


class SerialPort:
    """It is opened again after an error, as when a USB radio is pulled out and put back."""

    overhead_bytes, max_packet_bytes = 0, _READ_BYTES

    def __init__(self, device: str, baud: int) -> None:
        self._port = serial.Serial(
            device, baud, timeout=0, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )

    def send(self, packet: bytes, to: Any = None) -> None:
        self._use(self._port.write, packet)

    def receive(self) -> list[tuple[bytes, Any]]:
        """One piece of the stream, which may be empty or end in the middle of a frame."""
        return [(self._use(self._port.read, _READ_BYTES), None)]

    def close(self) -> None:
        self._port.close()

    def _use(self, action: Any, argument: Any) -> Any:
        try:
            if not self._port.is_open:
                self._port.open()
            return action(argument)
        except serial.SerialTimeoutException:
            raise
        except OSError:
            self.close()
            raise
