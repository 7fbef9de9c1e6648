"""A question on a file."""

from pathlib import Path

from semantic_extractor.answering.answer import answer, load_ground_task
from semantic_extractor.answering.subject import read_subject
from semantic_extractor.answering.wording import parse_question
from semantic_extractor.settings import AskSettings


def ask(source: str | Path, question: str, settings: AskSettings | None = None) -> str:
    """The answer for a photo or a mask. Raises CannotAnswerError in place of a guess."""
    settings, asked = settings or AskSettings(), parse_question(question)
    task = load_ground_task(settings.task) if settings.task else None
    seen = read_subject(Path(source), settings)
    return answer(seen, asked, answerer=settings.answerer, task=task)
