"""Tables as spreadsheets save them."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from floodscout_core.errors import InputError

Row = tuple[int, dict[str, str]]
"""A row's number, and its cells under their headings as `heading` gives them."""


def heading(text: str) -> str:
    """The same for `Image_ID`, `image id` and `ImageID`."""
    return "".join(filter(str.isalnum, text.lower()))


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows under the first header that has all of `columns`, without the empty ones."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for delimiter in ",;\t|":
        try:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}): save it as CSV") from error
        for start, row in enumerate(rows, 1):
            header = [heading(cell) for cell in row]
            if {heading(column) for column in columns} <= set(header):
                return [
                    (number, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
                    for number, cells in enumerate(rows[start:], start + 1)
                    if any(cells)
                ]
    raise InputError(
        f"{path} has no header with the columns {' and '.join(columns)}: save it as UTF-8 CSV"
    )
