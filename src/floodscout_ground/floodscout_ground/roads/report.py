"""Which roads are cut, and which places that cuts off."""

from collections import Counter, defaultdict
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from floodscout_ground.mission.grid import Points, longitude_latitude
from floodscout_ground.roads.features import Feature, lines
from floodscout_ground.roads.network import Indices
from floodscout_ground.roads.status import Finding, RoadStatus

_LEAST_CUT_OFF_M = 20.0
"""Shorter bits of road amid the water are listed only if a place is on them."""
_MOST_NAMES = 5


class RoadReport:
    """A road is cut off when water parts it from the longest share of what it was joined to."""

    def __init__(self, status: RoadStatus) -> None:
        self.status, self._lengths_m = status, status.lengths_m
        self._is_flooded = status.findings == Finding.FLOODED
        before, after = self._parts(np.ones_like(self._is_flooded)), self._parts(~self._is_flooded)
        dry_m = np.bincount(after, self._lengths_m * ~self._is_flooded)
        longest_first = np.lexsort([after, self._is_flooded, -dry_m[after]])
        wholes, firsts = np.unique(before[longest_first], return_index=True)
        main = after[longest_first[firsts]][np.searchsorted(wholes, before)]
        self._is_cut_off, self._part = (after != main) & ~self._is_flooded, after

    def features(self, segments: Indices, *, most: float = np.inf) -> list[Feature]:
        """Of those segments. Past `most` sections, the unseen ones are left out."""
        chosen = np.flatnonzero(np.isin(self.status.segments, segments))
        if len(chosen) > most:
            chosen = chosen[self.status.findings[chosen] != Finding.UNSEEN]
        found = []
        ends = self.status.ends(chosen)
        for first, line in lines(self.status, chosen, ends, self._lengths_m[chosen]):
            line["properties"]["cut_off"] = bool(self._is_cut_off[first])
            found.append(line)
        return found

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Metres in each state, the roads that are cut, and the areas that are cut off."""
        lengths_m = dict.fromkeys(("flooded", "uncertain", "clear", "unseen"), 0.0)
        for finding, metres in enumerate(np.bincount(self.status.findings, self._lengths_m)):
            lengths_m[Finding(finding).state] += metres
        return {
            "lengths_m": {state: round(float(metres)) for state, metres in lengths_m.items()},
            "cut": self._cut(),
            "cut_off": self._cut_off(),
        }

    @property
    def nothing_cut_text(self) -> str:
        """What an empty list of cut roads means, for a responder."""
        lengths_m = self.summary["lengths_m"]
        if not (seen_m := lengths_m["clear"] + lengths_m["uncertain"]):
            return "No road has been seen, so it is not known whether any is flooded."
        return (
            f"No flooding was found on the {seen_m:,} m of road that the drone has seen. "
            "Other roads may be flooded."
        )

    def _cut(self) -> list[dict[str, Any]]:
        """By name, with the most flooded first."""
        by_name = defaultdict[str, list[int]](list)
        for index in np.flatnonzero(self._is_flooded).tolist():
            by_name[self._name(index)].append(index)
        found = [{"name": name} | self._measure(chosen) for name, chosen in by_name.items()]
        return sorted(found, key=lambda road: -road["length_m"])

    def _cut_off(self) -> list[dict[str, Any]]:
        network = self.status.network
        parts = defaultdict[int, list[int]](list)
        places = defaultdict[int, list[str]](list)
        found = []
        for index in np.flatnonzero(self._is_cut_off).tolist():
            parts[self._part[index]].append(index)
        for name, step in zip(network.extract.place_names, network.place_steps, strict=True):
            if step and self._is_flooded[index := self.status.at(step[0])]:
                roads = [self._name(index)]
                found.append({"places": [name], "roads": roads} | self._measure([index]))
            elif step:
                places[self._part[index]].append(name)
        for part, chosen in parts.items():
            if places[part] or self._lengths_m[chosen].sum() >= _LEAST_CUT_OFF_M:
                names = Counter[str]()
                for index in chosen:
                    names[self._name(index)] += self._lengths_m[index]
                roads = [name for name, _ in names.most_common(_MOST_NAMES)]
                found.append({"places": places[part], "roads": roads} | self._measure(chosen))
        return sorted(found, key=lambda area: (-len(area["places"]), -area["length_m"]))

    def _measure(self, chosen: list[int]) -> dict[str, Any]:
        lengths_m = self._lengths_m[chosen]
        longest: Points = self.status.ends(np.array([chosen[lengths_m.argmax()]]))[0]
        longitude, latitude = longitude_latitude(longest.mean(0)).tolist()
        metres = max(round(float(lengths_m.sum())), 1)
        return {"length_m": metres, "latitude": latitude, "longitude": longitude}

    def _name(self, index: int) -> str:
        extract = self.status.network.extract
        return extract.ways[extract.way_of[self.status.segments[index]]].name

    def _parts(self, is_open: Any) -> Indices:
        """For each section, a number that it shares with all that the open ones join it to."""
        nodes, count = self.status.nodes, self.status.node_count
        graph = coo_matrix((np.ones(is_open.sum()), tuple(nodes[is_open].T)), (count, count))
        return connected_components(graph, directed=False)[1][nodes[:, 0]]


report_on = lru_cache(1)(RoadReport)


def cut_off_text(area: dict[str, Any]) -> str:
    """The name for people of one of the summary's `cut_off` areas."""
    roads = ", ".join(area["roads"])
    return f"{', '.join(area['places'])} ({roads})" if area["places"] else roads
