"""The allocator's settings for a process that handles frame after frame."""

import ctypes
import gc
import platform
import threading
import time

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MEBIBYTE = 2**20
_TRIM_EVERY_S = 2.0


def keep_freed_memory() -> None:
    """Stop glibc from handing each frame's buffers back, only to fault them in for the next.

    It holds for the whole process, so programs call it and libraries do not.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
        mallopt(_M_TRIM_THRESHOLD, 256 * _MEBIBYTE)


def keep_memory_level() -> None:
    """For a process that runs for hours: what a burst or a stall took goes back within seconds.

    Call it before threads start. They then share one heap, since only that one can be shortened.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        threading.Thread(target=_keep_trimming, args=[libc], name="trim", daemon=True).start()


def _keep_trimming(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(_TRIM_EVERY_S)
        libc.malloc_trim(0)


def release_freed_memory() -> None:
    """Between two stages of a job, so that the first one's buffers do not add to the peak."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
