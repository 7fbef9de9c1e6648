"""Tables as spreadsheets save them."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from floodscout_core.errors import InputError

Row = tuple[int, dict[str, str]]
"""A row's number, and its cells under their headings as `heading` gives them."""


def heading(text: str) -> str:
    """The same for `Image_ID`, `image id` and `ImageID`."""
    return "".join(filter(str.isalnum, text.lower()))


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows under the first header that has all of `columns`, without the empty ones."""
    return list(iter_table(path, columns))


def iter_table(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The same a row at a time, for a table that is too long to hold."""
    for delimiter in ",;\t|":
        rows = enumerate(_cells(path, delimiter), 1)
        for _, row in rows:
            header = [heading(cell) for cell in row]
            if {heading(column) for column in columns} <= set(header):
                for number, cells in rows:
                    if any(cells):
                        cells += [""] * (len(header) - len(cells))
                        yield number, dict(zip(header, cells, strict=False))
                return
    raise InputError(
        f"{path} has no header with the columns {' and '.join(columns)}: save it as UTF-8 CSV"
    )


def _cells(path: Path, delimiter: str) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            for row in csv.reader(file, delimiter=delimiter, skipinitialspace=True):
                yield [cell.strip() for cell in row]
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}): save it as CSV") from error
