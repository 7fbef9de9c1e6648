"""Ending a program between two steps of its work."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


def on_signals(action: Callable[[], None]) -> dict[signal.Signals, Any]:
    """From now on, Ctrl-C and SIGTERM call `action`. Returns the handlers that it replaced."""
    return {
        number: signal.signal(number, lambda *_: action())
        for number in (signal.SIGINT, signal.SIGTERM)
    }


def ignore_signals() -> None:
    """For the way out. Python drops its handlers as it exits, and a launch repeats Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


@contextlib.contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set the event, and interrupt nothing."""
    stop = threading.Event()
    handlers = on_signals(stop.set)
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
