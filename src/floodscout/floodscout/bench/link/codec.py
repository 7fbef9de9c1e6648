"""Whole masks, losslessly: bytes and time."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from floodscout.bench.link.rivals import rivals
from floodscout_core.frame import Mask, size_of
from floodscout_link.detail import Renderer
from floodscout_link.packets import Packer
from floodscout_link.picture import Caption, Origin, Picture
from floodscout_link.receiver import Receiver
from floodscout_link.seal import Seal

CALENDAR_S = 1.8e9
"""A time that takes as many bytes as a real one."""
_ROUNDS = 5


def compare_codecs(masks: list[Mask]) -> Iterator[dict[str, Any]]:
    """The coders take turns on each mask. The first round warms them up."""
    coders: dict[str, Callable[[Mask], Any]] = dict(rivals())
    coders |= {f"ours, {size}-byte packets": partial(_packets, size) for size in (249, 128)}
    sizes, seconds = dict.fromkeys(coders, 0), dict.fromkeys(coders, 0.0)
    for round_ in range(1 + _ROUNDS):
        for mask in masks:
            for name, coder in coders.items():
                start = time.perf_counter()
                coded = coder(mask)
                seconds[name] += (time.perf_counter() - start) * bool(round_)
                if not round_:
                    sizes[name] += len(coded) if isinstance(coded, bytes) else _checked(coded, mask)
    for name in coders:
        yield {
            "format": name,
            "masks": len(masks),
            "bytes_a_mask": round(sizes[name] / len(masks)),
            "encode_ms": round(1000 * seconds[name] / _ROUNDS / len(masks), 2),
            "times_crackle": round(seconds[name] / seconds["crackle"], 1),
        }


def _packets(packet_bytes: int, mask: Mask) -> list[bytes]:
    caption = Caption(
        origin=Origin(1, 0), number=1000, time_ms=round(1000 * CALENDAR_S), size=size_of(mask)
    )
    picture = Picture(caption=caption, mask=mask, description=None)
    return Renderer(picture, Packer(packet_bytes=packet_bytes, seal=Seal())).exact.packets


def _checked(packets: list[bytes], mask: Mask) -> int:
    receiver = Receiver()
    for packet in packets:
        receiver.accept(packet)
    (picture,) = map(receiver.picture, receiver.ids())
    assert picture and np.array_equal(picture.mask, mask), "the coder is lossless"
    return sum(map(len, packets))
