"""The kinds of question, and the answers that each can have."""

import enum
from dataclasses import dataclass

from floodscout_core.errors import InputError

YES, NO = "Yes", "No"
FLOODED, NOT_FLOODED, PARTLY_FLOODED = "flooded", "non flooded", "flooded,non flooded"
NO_ROAD = "no road"
"""What a learned answerer says in place of a guess."""
SOME_WATER = "some water"
"""What the rules say of a road with too little water to call it flooded, and too much for dry."""
SOME_WATER_REFUSAL = (
    "cannot answer: small patches of the road look wet, and may be shadow, puddles or the start "
    "of a flood; look at the picture"
)
MOST_BUILDINGS = 50
COUNTS = tuple(map(str, range(MOST_BUILDINGS + 1)))
ANSWERS = (*COUNTS, FLOODED, NOT_FLOODED, PARTLY_FLOODED, YES, NO, NO_ROAD)
"""The paper's 56, and one more."""
DAMAGE_LEVELS = ("superficial", "medium", "major")


class CannotAnswerError(InputError):
    """The question is of another kind, or the mask lacks what it needs."""


class QuestionKind(enum.Enum):
    """Each value is a wording of it."""

    BUILDINGS = "How many buildings are in this image?"
    FLOODED_BUILDINGS = "How many buildings are flooded?"
    DRY_BUILDINGS = "How many buildings are non flooded?"
    ROAD = "What is the condition of road?"
    ROAD_ALL_FLOODED = "Is the entire road flooded?"
    ROAD_ALL_DRY = "Is the entire road non flooded?"
    SCENE = "What is the overall condition of the given image?"
    DAMAGE = "How bad is the damage?"

    @property
    def paper_type(self) -> str:
        """Its row in Table I."""
        return _FACTS[self][0]

    @property
    def answers(self) -> tuple[str, ...]:
        return _FACTS[self][1]


_FACTS = {
    QuestionKind.BUILDINGS: ("simple count", COUNTS),
    QuestionKind.FLOODED_BUILDINGS: ("complex count", COUNTS),
    QuestionKind.DRY_BUILDINGS: ("complex count", COUNTS),
    QuestionKind.ROAD: ("road condition", (FLOODED, NOT_FLOODED, PARTLY_FLOODED, NO_ROAD)),
    QuestionKind.ROAD_ALL_FLOODED: ("yes/no", (YES, NO, NO_ROAD)),
    QuestionKind.ROAD_ALL_DRY: ("yes/no", (YES, NO, NO_ROAD)),
    QuestionKind.SCENE: ("image condition", (FLOODED, NOT_FLOODED)),
    QuestionKind.DAMAGE: ("damage", DAMAGE_LEVELS),
}
FLOODNET_KINDS = tuple(kind for kind in QuestionKind if kind is not QuestionKind.DAMAGE)
COUNT_KINDS = tuple(kind for kind in QuestionKind if kind.answers is COUNTS)


@dataclass(frozen=True)
class Question:
    kind: QuestionKind
    text: str = ""
    no_if: str | None = None
    """Makes it a question of yes or no: no, if this is the answer to its kind."""

    @property
    def job(self) -> str:
        """That of the ground models that can answer it."""
        return "damage" if self.kind is QuestionKind.DAMAGE else "vqa"

    def reply(self, answer: str) -> str:
        """From the answer to its kind."""
        if answer == NO_ROAD:
            raise CannotAnswerError("cannot answer: the mask shows no road")
        if answer == SOME_WATER:
            raise CannotAnswerError(SOME_WATER_REFUSAL)
        return answer if self.no_if is None else NO if answer == self.no_if else YES
