"""The rows of `eval`, as tables for a person to read."""

from collections.abc import Sequence

from floodscout.tables import markdown_table
from floodscout_lab.scoring.evaluator import (
    CALLED_DRY,
    ERROR_WHERE_KNOWN,
    FALSE_WATER,
    SHARE_UNKNOWN,
    WATER_IOU,
)
from floodscout_lab.scoring.scoreboard import PHOTOS_OVER
from floodscout_lab.scoring.scores import Row

_HEADINGS = {
    FALSE_WATER: "false water %",
    CALLED_DRY: "water called dry %",
    SHARE_UNKNOWN: "unknown %",
    WATER_IOU: "water IoU",
    PHOTOS_OVER: "photos over 2%, %",
    ERROR_WHERE_KNOWN: "error where known %",
}


def score_tables(rows: list[Row]) -> str:
    """Every row of `evaluate`, and under them a line for each set that has water scores."""
    scores = FALSE_WATER, CALLED_DRY, SHARE_UNKNOWN, WATER_IOU, PHOTOS_OVER
    lines = _lines(rows, ("dataset", "photos"), scores)
    return "\n\n".join(markdown_table(table) for table in (rows, lines) if table)


def doubt_table(rows: list[Row]) -> str:
    """A line for each set and `dry_chance`, from the rows of `sweep_doubt`."""
    names = list(dict.fromkeys(row["dataset"] for row in rows))
    by_set = sorted(rows, key=lambda row: names.index(row["dataset"]))
    scores = SHARE_UNKNOWN, ERROR_WHERE_KNOWN, CALLED_DRY, FALSE_WATER, WATER_IOU
    return markdown_table(_lines(by_set, ("dataset", "dry_chance"), scores))


def _lines(rows: list[Row], keys: Sequence[str], scores: Sequence[str]) -> list[Row]:
    sets: dict[tuple[object, ...], dict[str, Row]] = {}
    for row in rows:
        sets.setdefault(tuple(row[key] for key in keys), {})[row["score"]] = row
    shown = [score for score in scores if any(score in found for found in sets.values())]
    return [
        dict(zip(keys, values, strict=True))
        | {_HEADINGS[score]: _cell(found.get(score)) for score in shown}
        for values, found in sets.items()
        if FALSE_WATER in found
    ]


def _cell(row: Row | None) -> str:
    if row is None or row["value"] is None:
        return ""
    scale, digits = {WATER_IOU: (1, 3), PHOTOS_OVER: (100, 0)}.get(row["score"], (100, 2))
    value, *ends = (
        f"{scale * row[key]:.{digits}f}" for key in ("value", "low", "high") if row[key] is not None
    )
    return f"{value} ({' to '.join(ends)})" if ends else value
