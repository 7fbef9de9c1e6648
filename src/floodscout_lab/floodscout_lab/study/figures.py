"""The sheet of examples, and the plot of error against bytes."""

import numpy as np
from matplotlib.figure import Figure

from floodscout.tables import png
from floodscout_core.images.frame import Image
from floodscout_core.masks.task_mask import TaskMask
from floodscout_lab.scoring.scores import Row
from floodscout_lab.study.feeds import FeedOutput


def example_sheet(columns: dict[str, list[FeedOutput]]) -> bytes:
    """Unknown is white."""
    rows = len(next(iter(columns.values())))
    figure = Figure(figsize=(2.2 * len(columns), 1.9 * rows + 0.4), layout="constrained")
    grid = figure.subplots(rows, len(columns), squeeze=False)
    for cells, (title, deliveries) in zip(grid.T, columns.items(), strict=True):
        cells[0].set_title(title, fontsize=8, parse_math=False)
        for axes, delivery in zip(cells, deliveries, strict=True):
            axes.imshow(_colours(delivery.seen), interpolation="nearest")
            axes.set(xticks=[], yticks=[], xlabel=f"{delivery.size_bytes} bytes")
    return png(figure)


def _colours(seen: TaskMask | Image) -> Image:
    if not isinstance(seen, TaskMask):
        return seen
    assert seen.classes
    palette = np.full((256, 3), 255, np.uint8)
    palette[: len(seen.classes)] = [entry.color_rgb for entry in seen.classes.classes]
    return palette[seen.mask]


def error_plot(rows: list[Row]) -> bytes:
    """From the rows of Table I. Inputs that lack what most questions need are left out."""
    figure = Figure(figsize=(11, 6), layout="constrained")
    axes = figure.subplots()
    series: dict[str, list[Row]] = {}
    for row in rows:
        if row["answerer"] and not row["bytes"]:
            axes.axhline(row["error %"][0], color="grey", linestyle="--", label=row["answerer"])
        elif row["answerer"] and row["refused"] < row["asked"] / 4:
            is_plain = row["input"].startswith(("downscaled", "predicted"))
            name = "plain downscaling" if is_plain and row["models"] == "shipped" else row["input"]
            series.setdefault(f"{name} ({row['answerer']})", []).append(row)
    for number, (name, members) in enumerate(series.items()):
        error, low, high = np.array([row["error %"] for row in members]).T
        bars = np.maximum([error - low, high - error], 0)
        marker = "osD^vP*X"[number % 8]
        sizes = [row["bytes"] for row in members]
        axes.errorbar(sizes, error, bars, marker=marker, elinewidth=0.4, label=name)
    axes.set(xscale="log", xlabel="bytes a picture", ylabel="error %, with its 95% interval")
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside right upper", fontsize=8)
    return png(figure)
