"""The end of every packet: a checksum, or with a pre-shared key a proof of origin."""

import hmac
import zlib
from pathlib import Path

from floodscout_core.errors import InputError

MIN_KEY_CHARACTERS, MAX_KEY_FILE_BYTES = 16, 4096
MAKE_A_KEY = "make one with `openssl rand -hex 32 > link.key`"


class PacketAuth:
    def __init__(self, key: bytes = b"") -> None:
        self._key = key
        self.is_keyed = bool(key)
        self.size = 8 if key else 4

    def of(self, body: bytes) -> bytes:
        """Its last byte is never zero, so a packet's length survives MAVLink's zero padding."""
        if self._key:
            tag = hmac.digest(self._key, body, "sha256")[: self.size]
        else:
            tag = zlib.crc32(body).to_bytes(self.size, "little")
        return tag[:-1] + bytes([tag[-1] or 1])

    def holds(self, packet: bytes) -> bool:
        """Whether the packet ends in the tag of all that comes before it."""
        return hmac.compare_digest(self.of(packet[: -self.size]), packet[-self.size :])


def fingerprint(packet: bytes) -> bytes:
    """What an acknowledgement knows a packet by. There is no counter to wrap or to restart."""
    return packet[-4:]


def read_auth(key_file: str) -> PacketAuth:
    """From a file with one line of text. Without a file, a plain checksum."""
    if not key_file:
        return PacketAuth()
    try:
        with Path(key_file).expanduser().open("rb") as file:
            content = file.read(MAX_KEY_FILE_BYTES + 1)
        key = content.decode("utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"cannot read {key_file} ({error.strerror}): {MAKE_A_KEY}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{key_file} is not UTF-8 text: save it so, or {MAKE_A_KEY}") from error
    if len(key) < MIN_KEY_CHARACTERS or len(content) > MAX_KEY_FILE_BYTES or not key.isprintable():
        raise InputError(
            f"{key_file} must hold one line of {MIN_KEY_CHARACTERS} to {MAX_KEY_FILE_BYTES} "
            f"characters: {MAKE_A_KEY}"
        )
    return PacketAuth(key.encode())
