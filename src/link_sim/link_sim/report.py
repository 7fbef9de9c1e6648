"""A link's budget as figures, a table and a plot."""

import io
from dataclasses import asdict
from pathlib import Path

from floodscout_core.errors import InputError
from floodscout_core.storage.files import write_whole
from link_sim.channel import Channel, Position

_ALTITUDES_M = (100, 150, 200, 250)
_DISTANCES_M = (100, 500, 1000, 2000, 5000, 10_000, 20_000)
_PLOT_FORMATS = ("png", "svg", "pdf")


def away(channel: Channel, distance_m: float, altitude_m: float) -> Position:
    """A drone that far east of the station over the ground."""
    return channel.station_east_m + distance_m, channel.station_north_m, altitude_m


def figures(channel: Channel, size_bytes: int, drone: Position | None = None) -> dict[str, float]:
    """The budget, with the times that a message of that size takes."""
    budget = channel.budget(drone)
    return asdict(budget) | {
        "bytes": size_bytes,
        "latency_ms": 1000 * budget.latency_s(size_bytes),
        "propagation_ms": 1000 * budget.propagation_s,
    }


def table(channel: Channel, size_bytes: int) -> list[dict[str, str]]:
    """Milliseconds on the air, with a row for each distance and a column for each altitude."""

    def cell(distance_m: float, altitude_m: float) -> str:
        drone = away(channel, distance_m, altitude_m)
        return f"{figures(channel, size_bytes, drone)['latency_ms']:,.1f}"

    return [
        {"distance": f"{distance_m:,} m"}
        | {f"at {height:g} m": cell(distance_m, height) for height in _altitudes(channel)}
        for distance_m in _DISTANCES_M
    ]


def plot(channel: Channel, size_bytes: int, path: Path, *, overwrite: bool) -> None:
    """Rate and time on the air against distance and altitude, as PNG, SVG or PDF by the name."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in _PLOT_FORMATS:
        raise InputError(f"cannot draw {path}: end its name in .png, .svg or .pdf")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another name, or add --overwrite")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 7), layout="constrained")
    figure.suptitle(f"{size_bytes:,} bytes, preset {channel.preset}")
    steps = [10 ** (step / 40) for step in range(40, 181)]
    columns = {
        "Distance over the ground, m": {
            f"at {height:g} m": [away(channel, step, height) for step in steps]
            for height in _altitudes(channel)
        },
        "Altitude, m": {
            f"{distance_m:,} m away": [away(channel, distance_m, step) for step in steps]
            for distance_m in _DISTANCES_M[::2]
        },
    }
    rows = {"rate_bit_s": "Rate, bit/s", "latency_ms": "Time on the air, ms"}
    for column, (along, lines) in enumerate(columns.items()):
        for row, (name, label) in enumerate(rows.items()):
            axes = figure.add_subplot(2, 2, 2 * row + column + 1)
            for line, drones in lines.items():
                axes.plot(
                    steps, [figures(channel, size_bytes, d)[name] for d in drones], label=line
                )
            axes.set(xscale="log", yscale="log" if size_bytes else "linear")
            axes.set(xlabel=along, ylabel=label)
            axes.grid(alpha=0.3)
            axes.legend()
    content = io.BytesIO()
    figure.savefig(content, format=kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content.getvalue())


def _altitudes(channel: Channel) -> list[float]:
    return sorted({*_ALTITUDES_M, channel.altitude_m})
