"""Reading a question in English.

Every word must be known, so that "on fire" or "near the school" is never passed over. Words become
letters, fillers drop out, and the letters that remain must spell one of the forms.
"""

import re
import unicodedata

from semantic_extractor.answering.questions import (
    FLOODED,
    NOT_FLOODED,
    YES,
    CannotAnswerError,
    Kind,
    Question,
)

MAX_QUESTION_CHARACTERS = 500

_ROAD = "roads?|streets?|roadways?|highways?"
_PICTURE = "images?|pictures?|photos?|photographs?|scenes?|frames?|views?|masks?|shots?"
_FLOOD = "(?:the )?(?:flood ?waters?|flooding|floods?|water)"

# The first that fits wins, so phrases come before their words.
_WORDS = (
    ("", "(?:can|could|would|do) (?:you|i|we)|(?:you|i|we) can|can be(?= seen| found| counted)"),
    ("", "(?:tell|give|show) me|let me know|i (?:want|need|would like|d like) to know"),
    (
        "",
        "right now|at the moment|all (?:in all|together|told)|in all(?! of)|(?:as a|on the) whole",
    ),
    ("", f"(?:in|within) (?:the|this) (?:whole|entire|full) (?:{_PICTURE}|area)"),
    ("H", "how many|number|no of|count(?: up)?|tally|amount|quantity"),
    ("G", "how (?:bad|badly|severe|severely|heavy|heavily|serious|much)|level|extent|severity"),
    ("M", "damage|damaged"),
    ("W", f"(?:affected|hit|covered|surrounded) (?:by|in|with) {_FLOOD}|flood (?:affected|hit)"),
    ("W", f"under ?water|(?:standing )?in (?:the )?water|water(?= (?:on|over) the (?:{_ROAD}))"),
    ("D", f"(?:free|clear) (?:of|from) {_FLOOD}|unaffected by {_FLOOD}|escaped {_FLOOD}"),
    ("D", "flood free|above (?:the )?water|(?:non|un) ?flooded|dry"),
    ("W", "flood ?waters?|flooded|flooding|floods?|inundated|submerged|swamped"),
    ("N", "not|non|t"),
    ("B", "buildings?|houses?|homes?|structures?|dwellings?|residences?|properties|roofs|rooftops"),
    ("R", _ROAD),
    ("C", "conditions?|status|state|situation"),
    ("E", "entire|entirely|whole|wholly|all|complete|completely|fully|full|totally|every"),
    ("A", "any|some|partly|partially|anywhere|parts?|sections?|stretch"),
    ("O", "or"),
    ("w", "what|whats|which"),
    ("h", "how"),
    ("", f"{_PICTURE}|areas?|places?|regions?|neighbou?rhoods?|sites?|locations?"),
    ("", "is|are|isn|aren|was|were|has|have|hasn|haven|does|do|did|be|been|being|get|got|s"),
    ("", "the|a|an|this|that|these|those|it|there|here|in|on|over|of|for|as|within|whether|if"),
    ("", "please|given|current|currently|now|still|total|altogether|overall|general|aerial|drone"),
    ("", "you|we|i|see|seen|spot|find|found|visible|shown|shows?|appears?|present|contains?"),
    ("", "pictured|depicted|identified|detected?|observed|counted|exists?|remains?|stayed"),
    ("", "looks?|seems?|say|surface|signs?|give|report|describe|classify|assess"),
)
_WORD = re.compile("|".join(rf"((?:{words})\b)" for _, words in _WORDS) + r"|(\S+)")
_EITHER = "(WOD|DOW|WON)"
_FORMS = (
    ("HB|BH", Kind.BUILDINGS, None),
    ("H(WB|BW)|(WB|BW)H", Kind.FLOODED_BUILDINGS, None),
    ("H(DB|BD)|(DB|BD)H", Kind.DRY_BUILDINGS, None),
    ("A?WB|ABW", Kind.FLOODED_BUILDINGS, "0"),
    (f"[wh]?(W?CW?R|RW?C)|hR|(w?(CR|RC)|R){_EITHER}", Kind.ROAD, None),
    ("(ER|E?RE)W", Kind.ROAD_ALL_FLOODED, None),
    ("E?RE?D", Kind.ROAD_ALL_DRY, None),
    ("A?RA?WA?|A?WA?R", Kind.ROAD_ALL_DRY, YES),
    ("ARD|RAD|A?DR", Kind.ROAD_ALL_FLOODED, YES),
    (f"[wh]?(W?C|CW)E?|(w?C)?{_EITHER}", Kind.SCENE, None),
    ("A?WA?", Kind.SCENE, NOT_FLOODED),
    ("D", Kind.SCENE, FLOODED),
    ("w?(GW?M|W?MG|W?MC)|wW?M", Kind.DAMAGE, None),
)


def parse_question(text: str) -> Question:
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise CannotAnswerError(
            f"cannot answer a question of over {MAX_QUESTION_CHARACTERS} characters: shorten it"
        )
    words = " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))
    letters = _spell(words)
    # FloodNet's "non flooded" allows lakes and rivers, so it cannot say that an area is dry.
    is_about_flooding = "flood" in words or "inundated" in words
    for form, kind, no_if in _FORMS:
        if re.fullmatch(form, letters) and (
            is_about_flooding or not (kind is Kind.SCENE and no_if)
        ):
            return Question(kind, text, no_if)
    raise _refusal(f"the question {text.strip()!r}")


def _spell(words: str) -> str:
    letters = ""
    for word in _WORD.finditer(words):
        assert word.lastindex
        if word.lastindex > len(_WORDS):
            raise _refusal(f"a question with the word {word[0]!r}")
        letters += _WORDS[word.lastindex - 1][0]
    if re.match(r"(isn|aren|hasn|haven)\b", words):  # people disagree on what "yes" then means
        return ""
    for longer, shorter in (("NW", "D"), ("ND", "W"), ("EA", "E"), ("AA", "A")):
        letters = letters.replace(longer, shorter)
    return re.sub("w|E(?=[WD]?B)", "", letters) if "H" in letters else letters


def _refusal(what: str) -> CannotAnswerError:
    return CannotAnswerError(
        f"cannot answer {what}: ask how many buildings there are (flooded, not flooded or in "
        "all), whether the road or the scene is flooded, or how bad the damage is"
    )
