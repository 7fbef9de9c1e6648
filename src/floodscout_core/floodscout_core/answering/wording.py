"""Reading a question in English.

Every word must be known, so that "on fire" or "near the school" is never passed over. Words become
letters, fillers drop out, and the letters that remain must spell one of the forms.
"""

import re
import unicodedata

from floodscout_core.answering.questions import (
    FLOODED,
    NOT_FLOODED,
    YES,
    CannotAnswerError,
    Question,
    QuestionKind,
)

MAX_QUESTION_CHARACTERS = 500

_ROAD = "roads?|streets?|roadways?|highways?"
_BUILDING = "buildings?|houses?|homes?|structures?|dwellings?|residences?|properties"
_PICTURE = "image|picture|photo|photograph|scene|frame|view|mask|shot"
_FLOOD = "(?:the )?(?:flood ?waters?|flooding|floods?|water)"
_STATE = "flooded|dry|non|un|submerged|inundated|clear|free|in water"
_SEEING = "see|spot|find|count|detect|identify|tell|give|show|say|check|estimate|describe|please"

# The first that fits wins, so phrases come before their words. A word with a second meaning is a
# filler only where it cannot have that one.
_WORDS = (
    (
        "",
        f"(?:can|could|would|do) (?:you|i|we)(?= (?:{_SEEING}))|(?:you|i|we) (?:can )?(?:see|spot)",
    ),
    ("", "(?:can|could) be(?= seen| found| counted| observed| identified)|for (?:me|us)"),
    ("", "(?:tell|give|show) (?:me|us)|let me know|i (?:want|need|would like|d like) to know"),
    ("", "right now|at (?:the moment|present)|all (?:in all|together|told)|in all$|in total"),
    ("", f"(?:appears?|seems?|looks?) to be|(?:get|got|remains?|stayed)(?= (?:{_STATE}))"),
    ("", "current(?= condition| stat| situation| flood| road| number)|signs? of|surface(?= \\w)"),
    ("H", "how many|number|no of|count(?: up)?|tally|amount|quantity"),
    ("G", "how (?:bad|badly|severe|severely|heavy|heavily|serious|much|extensive)|how(?= damaged)"),
    ("G", "level|extent|severity|(?:assess|rate|grade)(?= the (?:flood )?damage)"),
    ("M", "damage"),
    ("m", "damaged"),
    ("W", f"(?:affected|hit|covered|surrounded|submerged) (?:by|in|with|under) {_FLOOD}"),
    ("W", f"(?:standing )?water(?= (?:on|over|across|covering) (?:the|this) (?:{_ROAD}))"),
    ("D", f"(?:free|clear) (?:of|from) {_FLOOD}|unaffected by {_FLOOD}|escaped {_FLOOD}"),
    ("D", "flood free|above (?:the )?water|(?:non|un) ?flooded|dry|unaffected"),
    ("W", "(?:flood )?affected|flood hit|under ?water|(?:standing )?in (?:the )?water"),
    ("W", "flood ?waters?|flooded|flooding|floods?|inundated|submerged|swamped"),
    ("N", "not|non|t"),
    ("B", _BUILDING),
    ("R", _ROAD),
    ("C", "conditions?|status|state|situation|describe(?= the (?:road|street)s?$)"),
    ("E", "entire|entirely|whole|wholly|all|complete|completely|fully|full|totally|every"),
    ("E", "everywhere|as a whole"),
    ("A", "any|anything|some|partly|partially|anywhere|parts?|sections?|stretch|at all"),
    ("O", "or"),
    ("w", "what|whats|which"),
    ("h", "how"),
    ("", f"{_PICTURE}|area|place|region|neighbou?rhood|site|location|town|village|land"),
    ("", "is|are|was|were|has|have|(?:is|are|was|were|has|have)n|does|do|did|be|been|being|s"),
    ("", "the|a|an|this|that|these|those|it|there|here|in|on|of|for|as|within|whether|if"),
    ("", f"(?:over|across|covering)(?= (?:the|this) (?:{_ROAD}))|{_SEEING}"),
    ("", "given|provided|currently|now|still|total|altogether|overall|general|aerial|drone"),
    ("", "about|roughly|approximately|exactly|seen|found|visible|shown|shows|present|located"),
    ("", "contains?|pictured|depicted|captured|identified|detected|observed|counted|exists?"),
    ("", "appears?|looks?|seems?|report|classify|assess"),
)
_WORD = re.compile("|".join(rf"((?:{words})\b)" for _, words in _WORDS) + r"|(\S+)")
_EITHER = "(WOD|DOW|WON)"
_FORMS = (
    ("(HB|BH)E?", QuestionKind.BUILDINGS, None),
    ("H(WB|BW)E?|(WB|BW)H", QuestionKind.FLOODED_BUILDINGS, None),
    ("H(DB|BD)E?|(DB|BD)H", QuestionKind.DRY_BUILDINGS, None),
    ("A?WB|A?BW", QuestionKind.FLOODED_BUILDINGS, "0"),
    (f"[wh]?(W?CW?R|RW?C)|hR|(w?(CR|RC)|R){_EITHER}", QuestionKind.ROAD, None),
    ("(ER|E?RE)W|RWE", QuestionKind.ROAD_ALL_FLOODED, None),
    ("E?RE?D|RDE|DR", QuestionKind.ROAD_ALL_DRY, None),
    ("A?RA?WA?|A?WA?R", QuestionKind.ROAD_ALL_DRY, YES),
    ("ARD|RAD|ADR", QuestionKind.ROAD_ALL_FLOODED, YES),
    (f"[wh]?(W?C|CW)E?|(w?C)?{_EITHER}", QuestionKind.SCENE, None),
    ("A?WA?", QuestionKind.SCENE, NOT_FLOODED),
    ("D", QuestionKind.SCENE, FLOODED),
    ("w?(GW?M|W?MG|W?MC)B?|wW?M|GmB?", QuestionKind.DAMAGE, None),
)


def parse_question(text: str) -> Question:
    """Raises CannotAnswerError for an unknown word or form, or a question that is too long."""
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise CannotAnswerError(
            f"cannot answer a question of over {MAX_QUESTION_CHARACTERS} characters: shorten it"
        )
    # Punctuation drops out. A symbol, such as an emoji, is a word that is not known.
    plain = unicodedata.normalize("NFKC", text).lower()
    words = " ".join(
        "".join(" " if unicodedata.category(c)[0] in "PZC" else c for c in plain).split()
    )
    letters = _spell(words)
    # FloodNet's "non flooded" allows lakes and rivers, so it cannot say that an area is dry.
    if letters == "D" and not re.search("(not|non|un) ?flooded", words):
        letters = ""
    for form, kind, no_if in _FORMS:
        if re.fullmatch(form, letters):
            return Question(kind, text, no_if)
    raise _refusal(f"the question {text.strip()!r}")


def _spell(words: str) -> str:
    letters = ""
    for word in _WORD.finditer(words):
        assert word.lastindex
        if word.lastindex > len(_WORDS):
            raise _refusal(f"a question with the word {word[0]!r}")
        letters += _WORDS[word.lastindex - 1][0]
    if re.match(
        r"(is|are|was|were|has|have)n\b", words
    ):  # people disagree on what "yes" then means
        return ""
    for longer, shorter in (("NW", "D"), ("ND", "W"), ("EA", "E"), ("AA", "A")):
        letters = letters.replace(longer, shorter)
    return re.sub("w|E(?=[WD]?B)", "", letters) if "H" in letters else letters


def _refusal(what: str) -> CannotAnswerError:
    return CannotAnswerError(
        f"cannot answer {what}: ask how many buildings there are (flooded, not flooded or in "
        "all), whether the road or the scene is flooded, or how bad the damage is"
    )
