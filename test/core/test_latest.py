import queue
import threading

import pytest

from floodscout_core.runtime.latest import LatestWorker


def test_a_busy_worker_takes_the_newest_item_and_counts_the_rest():
    taken, release = queue.Queue(), threading.Event()
    worker = LatestWorker(lambda item: (taken.put(item), release.wait(30)), prepare=lambda: None)
    try:
        worker.offer(0)
        assert taken.get(timeout=30) == 0
        for item in (1, 2, 3):
            worker.offer(item)
        release.set()
        assert taken.get(timeout=30) == 3
    finally:
        worker.stop()
    assert (worker.dropped, taken.empty()) == (2, True)


def test_a_failure_to_prepare_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        LatestWorker(print, prepare=lambda: 1 / 0)
