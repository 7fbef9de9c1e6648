"""Newest frame first: a hand-over between two threads that never queues."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")


class LatestWorker(Generic[T]):
    """Runs `work` on its own thread, on the newest item offered. Older ones are counted."""

    def __init__(self, work: Callable[[T], None], *, prepare: Callable[[], None]) -> None:
        """Returns once `prepare` has run on the new thread, and raises what it raised."""
        self.dropped = 0
        self._work = work
        self._waiting: list[T] = []
        self._stopped = False
        self._changed = threading.Condition()
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._thread.submit(prepare).result()
        self._serving = self._thread.submit(self._serve)

    def offer(self, item: T) -> None:
        """Never waits for the work. An item that had not been begun is dropped."""
        with self._changed:
            self.dropped += len(self._waiting)
            self._waiting = [item]
            self._changed.notify()

    def stop(self) -> None:
        """Wait for the item in hand, and take no other."""
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._thread.shutdown()
        self._serving.result()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopped)
                if self._stopped:
                    return
                item = self._waiting.pop()
            self._work(item)
