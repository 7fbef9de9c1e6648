"""Equations 15 and 16 of the semantic extraction paper, in physical units.

Its tables divide kilobytes by bit/s/Hz, and so are 8 times too small. These are real times.
"""

import math
from dataclasses import dataclass

from floodscout_core.runtime.schema import Settings, option

LIGHT_M_S = 299_792_458.0
REFERENCE_DISTANCE_M = 1.0
"""Free-space loss is not defined nearer than this, so nearer counts as this."""
_REACH_M = (-1e7, 1e7)

Position = tuple[float, float, float]
"""East, north and up, in metres."""


@dataclass(frozen=True, kw_only=True)
class Radio:
    rate_bit_s: float = math.inf
    max_packet_bytes: float = math.inf


RADIOS = {
    "paper": Radio(),
    "sik": Radio(rate_bit_s=8 * 1000.0),
    "mlrs": Radio(rate_bit_s=8 * 1500.0),
    "meshtastic": Radio(rate_bit_s=1070.0, max_packet_bytes=233),
}


@dataclass(frozen=True, kw_only=True)
class LinkBudget:
    distance_m: float
    snr_db: float
    rate_bit_s: float

    @property
    def propagation_s(self) -> float:
        """The time that light takes over the distance."""
        return self.distance_m / LIGHT_M_S

    def latency_s(self, size_bytes: int) -> float:
        """Equation 16: the time on the air."""
        return 8 * size_bytes / self.rate_bit_s


@dataclass(frozen=True, kw_only=True)
class Channel(Settings):
    """A line of sight at Shannon's capacity, or at the radio's own rate where that is lower."""

    preset: str = option(
        "paper",
        "The radio's own rate. paper: no limit. sik: 1,000 B/s, beside flight telemetry. mlrs: "
        "1,500 B/s. meshtastic: 1.07 kbit/s, in packets of at most 233 bytes.",
        choices=tuple(RADIOS),
    )
    max_rate_bit_s: float = option(
        0.0, "In place of the preset's rate, unless it is 0.", bounds=(0.0, 1e12), live=True
    )
    power_w: float = option(0.1, "Transmit power.", bounds=(1e-9, 1e4), live=True)
    gain_db: float = option(-60.0, "Channel gain at 1 m.", bounds=(-200.0, 50.0), live=True)
    bandwidth_hz: float = option(1e6, "Bandwidth.", bounds=(1.0, 1e11), live=True)
    noise_dbm_hz: float = option(-174.0, "Noise density.", bounds=(-220.0, -50.0), live=True)
    east_m: float = option(0.0, "The drone, until its position comes.", bounds=_REACH_M, live=True)
    north_m: float = option(1000.0, "The same.", bounds=_REACH_M, live=True)
    altitude_m: float = option(100.0, "The same.", bounds=(-1e4, 1e5), live=True)
    station_east_m: float = option(-2500.0, "The ground station.", bounds=_REACH_M, live=True)
    station_north_m: float = option(0.0, "The same.", bounds=_REACH_M, live=True)
    station_altitude_m: float = option(20.0, "The same.", bounds=(-1e4, 1e5), live=True)

    def budget(self, drone: Position | None = None) -> LinkBudget:
        """Equation 15, for the drone at that position, or else where the options put it."""
        station = self.station_east_m, self.station_north_m, self.station_altitude_m
        drone = drone or (self.east_m, self.north_m, self.altitude_m)
        distance_m = max(math.dist(drone, station), REFERENCE_DISTANCE_M)
        noise_w = self.bandwidth_hz * 10 ** ((self.noise_dbm_hz - 30) / 10)
        snr = self.power_w * 10 ** (self.gain_db / 10) / noise_w / distance_m**2
        capacity_bit_s = self.bandwidth_hz * math.log1p(snr) / math.log(2)
        return LinkBudget(
            distance_m=distance_m,
            snr_db=10 * math.log10(snr),
            rate_bit_s=min(capacity_bit_s, self.max_rate_bit_s or RADIOS[self.preset].rate_bit_s),
        )
