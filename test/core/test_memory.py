import platform
import subprocess
import sys

import pytest

BURST = """
import re, threading, time
from pathlib import Path
from floodscout_core import memory

def resident_mb():
    return int(re.findall(r"RssAnon:\\s*(\\d+)", Path("/proc/self/status").read_text())[0]) / 1e3

def burst():
    images = [b"x" * 3_000_000 for _ in range(16)]

memory._TRIM_EVERY_S = 0.05
memory.keep_freed_memory()
memory.keep_memory_level()
before_mb, end_s = resident_mb(), time.monotonic() + 20
(thread := threading.Thread(target=burst)).start()
thread.join()
while resident_mb() > before_mb + 5 and time.monotonic() < end_s:
    time.sleep(0.05)
print(resident_mb() - before_mb)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is a setting of glibc's")
def test_what_a_burst_of_images_took_on_any_thread_goes_back():
    assert float(subprocess.check_output([sys.executable, "-c", BURST])) < 5
