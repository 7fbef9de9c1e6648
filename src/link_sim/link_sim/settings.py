"""The simulator's options."""

import re
from dataclasses import dataclass

from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import option
from link_sim.channel import Channel
from link_sim.geodesy import GeodeticPoint

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_SPAN = re.compile(rf"\s*({_NUMBER})\s*s?\s*(?:[-\u2013]|to)\s*({_NUMBER})\s*s?\s*(?:[,;]|$)")


@dataclass(frozen=True, kw_only=True)
class LinkSettings(Channel):
    loss: float = option(0.0, "The share of packets lost.", bounds=(0.0, 1.0), live=True)
    burst_packets: float = option(
        4.0, "The mean length of a run of losses.", bounds=(1.0, 1000.0), live=True
    )
    outages: str = option(
        "", "Seconds from the start in which all is lost, as in 120-180, 400-410.", live=True
    )
    queue_s: float = option(
        5.0,
        "A packet is dropped if those before it would take longer than this.",
        bounds=(0.0, 3600.0),
        live=True,
    )
    seed: int = option(0, "Seeds the losses.", bounds=(0, 2**31))
    origin: str = option(
        "",
        "Latitude, longitude and altitude of east 0, north 0 and altitude 0. Empty takes the "
        "first fix.",
    )
    relay: str = option("", "Topics to relay by their serialized size, separated by commas.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.outage_spans()
        self.origin_point()

    def outage_spans(self) -> list[tuple[float, float]]:
        """Each outage's start and end, in seconds from the start of the simulation."""
        spans, place, text = [], 0, self.outages.strip()
        while place < len(text):
            found = _SPAN.match(text, place)
            if not found or float(found[1]) >= float(found[2]):
                raise InputError(
                    f"outages has {text[place:].strip()!r}: give seconds from start to end, with "
                    "a point for decimals, as in 120-180, 400-410.5"
                )
            spans.append((float(found[1]), float(found[2])))
            place = found.end()
        return spans

    def origin_point(self) -> GeodeticPoint | None:
        """None if the first fix is to be the origin."""
        if not self.origin.strip():
            return None
        try:
            latitude, longitude, altitude = map(float, re.split(r"[\s,;]+", self.origin.strip()))
            return GeodeticPoint(latitude, longitude, altitude)
        except ValueError as error:
            raise InputError(
                f"origin is {self.origin!r}: give degrees and metres, as in 47.3977, 8.5456, 488"
            ) from error

    def relayed_topics(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"[^\s,;]+", self.relay)))
