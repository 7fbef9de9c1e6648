"""The options of `floodscout map`."""

from dataclasses import dataclass

from floodscout_core.runtime.schema import option
from floodscout_ground.settings import GroundSettings, RoadSettings
from floodscout_io.recordings.settings import FlightSettings


@dataclass(frozen=True, kw_only=True)
class MapSettings(FlightSettings, GroundSettings, RoadSettings):
    model: str = option("default", "A shipped model's name, or a weights file.")
    corrections: str = option(
        "", "GeoJSON with a `state`: water, dry or unknown for areas, closed or open for roads."
    )
    since: str = option("", "The folder of an earlier map, to find what has flooded or receded.")
    since_last_flight: bool = option(False, "Compare with the same mission's flight before.")
    key_file: str = option("", "The drone's key, for a mission, a link recording or a tlog.")
