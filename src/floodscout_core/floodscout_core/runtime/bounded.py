"""Tables that what comes over the radio must not grow without limit."""

from typing import Any


def trim(oldest_first: dict[Any, Any], most: int) -> None:
    while len(oldest_first) > most:
        del oldest_first[next(iter(oldest_first))]
