"""Tables as spreadsheets save them."""

import codecs
import csv
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from floodscout_core.errors import InputError

Row = tuple[int, dict[str, str]]
"""A row's number, and its cells under their headings as `heading` gives them."""
_UNDECODED = "\N{REPLACEMENT CHARACTER}"


def plain_name(text: str) -> str:
    """The same whatever its case and spaces, and however its accents are composed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def heading(text: str) -> str:
    """The same for `Image_ID`, `image id` and `ImageID`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", text).lower()))


def read_table(path: Path, columns: Sequence[str], *, optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the first header that has all of `columns`, without the empty ones.

    Raises InputError if there is none, or if a cell of those or of `optional` is not in UTF-8.
    """
    return list(iter_table(path, columns, optional=optional))


def iter_table(
    path: Path, columns: Sequence[str], *, optional: Sequence[str] = ()
) -> Iterator[Row]:
    """The same a row at a time, for a table that is too long to hold."""
    used = {heading(column) for column in (*columns, *optional)}
    for delimiter in ",;\t|":
        rows = enumerate(_cells(path, delimiter), 1)
        for _, row in rows:
            header = [heading(cell) for cell in row]
            if {heading(column) for column in columns} <= set(header):
                places = [place for place, name in enumerate(header) if name in used]
                for number, cells in rows:
                    if any(cells):
                        cells += [""] * (len(header) - len(cells))
                        if _UNDECODED in "".join([cells[place] for place in places]):
                            raise _not_utf_8(f"{path}, line {number}", "Windows-1252")
                        yield number, dict(zip(header, cells, strict=False))
                return
    raise InputError(
        f"{path} has no header with the columns {' and '.join(columns)}: save it as UTF-8 CSV"
    )


def _not_utf_8(where: str, example: str) -> InputError:
    return InputError(
        f"{where} is in another encoding than UTF-8, such as {example}: save it as CSV UTF-8"
    )


def _cells(path: Path, delimiter: str) -> Iterator[list[str]]:
    with path.open("rb") as content:
        if content.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise _not_utf_8(str(path), "UTF-16")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            for row in csv.reader(file, delimiter=delimiter, skipinitialspace=True):
                yield [cell.strip() for cell in row]
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}): save it as CSV") from error
