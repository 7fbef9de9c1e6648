"""The start of a command's or a node's process, before anything slow is imported."""

import atexit
import gc
import importlib
import os
import sys

from floodscout_core.errors import InputError
from floodscout_core.memory import keep_memory_level
from floodscout_core.runtime import extras
from floodscout_core.runtime.signals import on_signals


def prepare_process() -> None:
    """Settings that hold for the whole process, so programs call this and libraries do not."""
    # OpenBLAS's idle threads would spin for a tenth of a second, on the cores that do the work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Full collections, which the modules' objects set off as they load and at exit, find nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)


def start_node(module: str, name: str, extra: str = "") -> int:
    """Run the node class `name` of `module`, which needs that extra. Returns the exit status."""
    # Starting can take longer than a launch waits, and leaves nothing to save.
    on_signals(lambda: os._exit(0))
    status = 1
    atexit.register(lambda: _end(status))  # the first that is registered runs last
    prepare_process()
    keep_memory_level()
    try:
        with extras.needed(extra, "this node"):
            node = getattr(importlib.import_module(module), name)
    except InputError as error:
        print(f"floodscout: {error}", file=sys.stderr)
        status = 2
    else:
        status = importlib.import_module("floodscout_core.ros.node").run_node(node)
        # rclpy leaves DDS, which frees the shared memory, only when the node's objects are gone.
        gc.collect()
    return status


def _end(status: int) -> None:
    """Without the C libraries' destructors, which run beside threads that are still alive."""
    sys.stdout.flush()
    os._exit(status)
