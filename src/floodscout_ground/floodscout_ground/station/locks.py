"""What the programs that share a map's folder can tell of each other, even on a full disk."""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.storage.files import is_at

RECORDING_STATUS, MAP_STATUS = "recording.status", "map.status"
_STATUS_HEADER, _STATUS_BYTES = b"floodscout-status 1\n", 512
_TRIES, _RETRY_S = 20, 0.01


class FolderLock:
    """One writer to a folder. The system frees the lock when its process ends, however it ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._descriptor = self._take()
        except BlockingIOError:
            raise InputError(
                f"another station or `map` is writing to {folder}: stop it, or give another folder"
            ) from None

    @property
    def is_held(self) -> bool:
        return self._descriptor >= 0

    def renew(self) -> None:
        """Makes the folder again if it was deleted. Raises OSError if another writer has it now."""
        if not is_at(self._folder, os.fstat(self._descriptor)):
            self._folder.mkdir(exist_ok=True)
            old, self._descriptor = self._descriptor, self._take()
            os.close(old)

    def close(self) -> None:
        if self.is_held:
            os.close(self._descriptor)
            self._descriptor = -1

    def _take(self) -> int:
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            _lock(descriptor)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor


def is_locked(path: Path) -> bool:
    """Whether a running writer holds this folder or file. False if it does not exist."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


class StatusFile:
    """Tells other programs that a part of the station has failed, and outlasts it if it has.

    Its room is taken while all is well. It is also locked during a fault, in case the disk takes no
    writing at all.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, -1
        self.fault = read_status(path)
        """At first, what an earlier station left."""
        self._written: str | None = None

    def report(self, fault: str) -> None:
        """An empty one says that all is well. It never raises."""
        self.fault = fault
        with contextlib.suppress(OSError):
            if self._descriptor < 0 or not is_at(self._path, os.fstat(self._descriptor)):
                self._release()
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            if fault == self._written:
                return
            if fault:
                _lock(self._descriptor)
            else:
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            content = (_STATUS_HEADER + fault.encode(errors="replace")).ljust(_STATUS_BYTES)
            os.pwrite(self._descriptor, content[:_STATUS_BYTES], 0)
            self._written = fault

    def close(self) -> None:
        """The file is removed, unless a fault stands."""
        with contextlib.suppress(OSError):
            if self._descriptor >= 0 and not self.fault:
                self._path.unlink()
        self._release()

    def _release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._written = -1, None


def read_status(path: Path) -> str:
    """The fault that stands, if any."""
    try:
        with path.open("rb") as file:
            content = file.read(_STATUS_BYTES)
    except FileNotFoundError:
        return ""
    fault = content.partition(b"\n")[2].decode(errors="replace").strip()
    return fault or ("the station cannot write to its disk" if is_locked(path) else "")


def _lock(descriptor: int) -> None:
    """`is_locked` holds a lock for a moment too, so it tries a few times."""
    for _ in range(_TRIES):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_RETRY_S)
    raise BlockingIOError(errno.EAGAIN, "another station has taken the folder")
