"""The ground station's options."""

from dataclasses import dataclass

from floodscout_core.schema import option
from floodscout_link.settings import RadioSettings


@dataclass(frozen=True, kw_only=True)
class StationSettings(RadioSettings):
    out: str = option("floodscout-mission", "The mission folder. One that exists is added to.")
    acknowledge: bool = option(True, "Tell the drone what has arrived, over the same radio.")
