"""What a task file may hold."""

import re

from floodscout_core.errors import InputError

MAX_LEARNED_SIDE = 1024


def check_task_name(name: str) -> None:
    """It crosses the radio, and names a file."""
    if not re.fullmatch(r"\w[\w .-]{0,39}", name):
        raise InputError(
            f"{name[:60]!r} cannot name a task: use up to 40 letters, digits, spaces and hyphens"
        )
