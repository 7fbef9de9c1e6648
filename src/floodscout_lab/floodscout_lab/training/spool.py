"""Arrays kept in a temporary file, so that a dataset need not fit in memory."""

import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from floodscout_core.storage.files import write_all

Array = TypeVar("Array", bound=NDArray[Any])


class Spool:
    """Its file has no name, and goes with the process. It lies on the disk that holds `near`.

    The system's own temporary folder is often in memory.
    """

    def __init__(self, near: Path) -> None:
        folder = next(path for path in (near, *near.resolve().parents) if path.is_dir())
        self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, array: Array) -> Callable[[], Array]:
        """Returns what reads the array back, read-only."""
        offset, size, shape, dtype = self._file.tell(), array.nbytes, array.shape, array.dtype
        write_all(self._file, array.tobytes())

        def read() -> Any:
            return np.frombuffer(os.pread(self._file.fileno(), size, offset), dtype).reshape(shape)

        return read
