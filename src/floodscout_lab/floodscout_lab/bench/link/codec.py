"""Whole masks, losslessly: bytes and time."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from floodscout_core.images.frame import Mask
from floodscout_lab.bench.link.baselines import baseline_codecs
from floodscout_link.codec.cost import decoded, exact_packets

_ROUNDS = 5


def compare_codecs(masks: list[Mask]) -> Iterator[dict[str, Any]]:
    """The coders take turns on each mask. The first round warms them up."""
    coders: dict[str, Callable[[Mask], Any]] = dict(baseline_codecs())
    coders |= {
        f"ours, {size}-byte packets": partial(exact_packets, packet_bytes=size)
        for size in (249, 128)
    }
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


def _checked(packets: list[bytes], mask: Mask) -> int:
    assert np.array_equal(decoded(packets), mask), "the coder is lossless"
    return sum(map(len, packets))
