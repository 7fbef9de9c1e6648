"""FloodNet's questions: its JSON, or the same columns in a table."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from floodscout_core.answering.questions import NO, NO_ROAD, YES, Question, QuestionKind
from floodscout_core.answering.wording import parse_question
from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.storage.table_file import heading, read_table

MAX_FILE_BYTES = 64 * 2**20
_COLUMNS = ("Image_ID", "Question", "Ground_Truth")


class Asked(NamedTuple):
    question: Question
    answer: str


def photo_name(cell: str) -> str:
    """The same for `1234`, `1234.JPG` and `images\\1234.jpg`."""
    return re.sub(r"(?i)\.(jpe?g|png|tiff?)$", "", PureWindowsPath(cell.strip()).name)


def find_questions(folder: Path) -> dict[str, list[Asked]]:
    """Of FloodNet's three files, only that of the training photos has answers."""
    files = sorted(
        path
        for path in folder.glob("Questions/*")
        if path.suffix.lower() in (".json", ".csv", ".tsv")
        and path.name.lower().startswith("train")
    )
    if len(files) != 1:
        raise InputError(
            f"{folder / 'Questions'} has {len(files)} files of training questions: keep one, "
            "such as 'Training Question.json'"
        )
    return read_questions(files[0])


def read_questions(path: Path) -> dict[str, list[Asked]]:
    """By the name of their photo."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: give a file of questions")
    rows = _json_rows(path) if path.suffix.lower() == ".json" else read_table(path, _COLUMNS)
    found: dict[str, list[Asked]] = {}
    questions: dict[str, Question] = {}
    for place, cells in rows:
        photo, text, answer = (cells.get(heading(name), "") for name in _COLUMNS)
        try:
            if not (photo and text and answer):
                raise InputError(f"a value is missing: give {', '.join(_COLUMNS)}")
            if text not in questions:
                questions[text] = parse_question(text)
            asked = Asked(questions[text], _answer(questions[text], answer))
        except InputError as error:
            raise InputError(f"{path}, entry {place}: {error}") from error
        found.setdefault(photo_name(photo), []).append(asked)
    if not found:
        raise InputError(f"{path} holds no questions: add some")
    return found


def _json_rows(path: Path) -> Iterator[tuple[Any, dict[str, str]]]:
    try:
        entries = json.loads(path.read_bytes())
        for place, entry in entries.items() if isinstance(entries, dict) else enumerate(entries):
            cells = {heading(key): value for key, value in entry.items() if value is not None}
            yield place, {key: " ".join(str(value).split()) for key, value in cells.items()}
    except (*MALFORMED, AttributeError) as error:
        raise InputError(
            f"{path} is not a file of questions ({error}): save JSON entries that have "
            f"{', '.join(_COLUMNS)}"
        ) from error


def _answer(question: Question, cell: str) -> str:
    if question.kind is QuestionKind.DAMAGE:
        raise InputError("damage levels come from the masks: take this question out")
    allowed = question.kind.answers if question.no_if is None else (YES, NO)
    spellings = {heading(answer): answer for answer in allowed if answer != NO_ROAD}
    spellings |= {"true": YES, "false": NO} if YES in allowed else {}
    # A spreadsheet makes 3.0 of 3. Any other mark in a number changes its value.
    number = re.fullmatch(r"0*(\d+?)([.,]0+)?", cell)
    spelt = number[1] if number else "" if re.search(r"\d", cell) else heading(cell)
    if (spelt := spelt.replace("not", "non")) not in spellings:
        choices = f"0 to {allowed[-1]}" if allowed[0] == "0" else " or ".join(allowed[:2])
        raise InputError(f"{cell[:40]!r} is no answer to {question.text!r}: give {choices}")
    return spellings[spelt]
