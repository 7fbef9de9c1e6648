"""Tables that what comes over the radio must not grow without limit."""

from typing import Any


def trim(oldest_first: dict[Any, Any], most: int) -> None:
    """Deletes the entries that were added first, until at most that many are left."""
    while len(oldest_first) > most:
        del oldest_first[next(iter(oldest_first))]
