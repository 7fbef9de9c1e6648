"""Commands on a folder that they cannot write to."""

import json
import os
import shutil
import subprocess
import sys

import pytest

_PROGRAM = """
import json, sys
from floodscout.cli import main
sys.exit(max(map(main, json.loads(sys.argv[1]))))
"""


def on_read_only_media(folder, *commands):
    """Runs them where the folder cannot be written. Returns what they print."""
    command = [sys.executable, "-c", _PROGRAM, json.dumps(commands, default=str)]
    for path in [*folder.rglob("*"), folder]:
        path.chmod(0o555)
    if os.geteuid() == 0:  # who may write anywhere, unless it gives that up
        if not shutil.which("setpriv"):
            pytest.skip("setpriv is not installed")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", *command]
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert before == {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    return done.stdout
