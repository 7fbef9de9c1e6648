"""Tables I and II: what each input costs, and how often it is misread."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from floodscout_core.answering.questions import (
    DAMAGE_LEVELS,
    FLOODNET_KINDS,
    Question,
    QuestionKind,
)
from floodscout_core.masks.grid import enlarge
from floodscout_lab.scoring.scores import Row, interval, rounded
from floodscout_lab.study.feeds import Feed, reply
from floodscout_lab.task_training.damage_examples import Graded
from floodscout_lab.task_training.question_file import Asked
from floodscout_lab.task_training.scenes import Scene

Counts = NDArray[np.int64]

TYPES = tuple(dict.fromkeys(kind.paper_type for kind in FLOODNET_KINDS))
_WRONG, _REFUSED, _ASKED = range(3)


def question_rows(
    feeds: list[Feed], scenes: list[Scene], questions: dict[str, list[Asked]]
) -> Iterator[Row]:
    for feed in tqdm(feeds, "questions", unit="input", leave=False):
        sizes, tallies = [], defaultdict(list)
        for scene in scenes:
            # At the photo's size, as the segmenter gives it to a filter.
            mask = enlarge(scene.picture("predicted"), scene.size)
            delivery = feed.send(replace(scene, predicted=mask))
            asked = questions.get(scene.name, [])
            sizes.append(delivery.size_bytes)
            for name, reader in feed.readers.items():
                tallies[name].append(tally_answers(asked, partial(reply, delivery, reader)))
        head = {"input": feed.name, "bytes": round(np.mean(sizes))}
        if not feed.readers:
            yield head | {"answerer": None}
        for name, photos in tallies.items():
            yield head | {"answerer": name} | question_scores(photos)


def question_only_row(known: list[Asked], asked: list[list[Asked]]) -> Row:
    """Each wording's commonest answer among the `known`."""
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for question, answer in known:
        answers[question.text][answer] += 1

    def commonest(question: Question) -> str | None:
        return next((answer for answer, _ in answers[question.text].most_common(1)), None)

    head = {"input": "none", "bytes": 0, "answerer": "question alone"}
    return head | question_scores([tally_answers(each, commonest) for each in asked])


def tally_answers(asked: list[Asked], answerer: Callable[[Question], str | None]) -> Counts:
    """For each type of question: the wrong answers, the refusals among them, and all asked."""
    counts = np.zeros((len(TYPES), 3), np.int64)
    for question, truth in asked:
        given = answerer(question)
        counts[TYPES.index(question.kind.paper_type)] += given != truth, given is None, 1
    return counts


def question_scores(photos: list[Counts]) -> Row:
    """The error overall and by type, from each photo's `tally_answers`."""

    def error(rows: slice, counts: Counts) -> float:
        total = counts[rows].sum(0)
        return total[_WRONG] / total[_ASKED] if total[_ASKED] else np.nan

    total = np.sum(photos, (0, 1))
    rows = {"error %": slice(None)} | {name: slice(n, n + 1) for n, name in enumerate(TYPES)}
    scores = {name: with_interval(photos, partial(error, part)) for name, part in rows.items()}
    for name, part in rows.items():
        # Resampling finds no spread where all are right or all wrong. Wilson's interval does.
        if (score := scores[name][0]) in (0, 100):
            count = sum(bool(each[part, _ASKED].any()) for each in photos)
            reach = round(100 * 1.96**2 / (count + 1.96**2), 1)
            scores[name] = [score, 100 - reach, 100] if score else [score, 0, reach]
    return {"asked": int(total[_ASKED]), "refused": int(total[_REFUSED])} | scores


def damage_rows(feeds: list[Feed], graded: list[Graded]) -> Iterator[Row]:
    for feed in tqdm(feeds, "damage", unit="input", leave=False):
        deliveries = [feed.send(each.scene) for each in graded]
        head = {"input": feed.name, "bytes": round(np.mean([a.size_bytes for a in deliveries]))}
        if not feed.readers:
            yield head | {"classifier": None}
        for name, reader in feed.readers.items():
            given = [
                reply(delivery, reader, Question(QuestionKind.DAMAGE)) for delivery in deliveries
            ]
            yield head | {"classifier": name} | _damage_scores(graded, given)


def majority_row(graded: list[Graded]) -> Row:
    """The commonest level of the very split, which no constant answer can beat."""
    level = DAMAGE_LEVELS[Counter(each.level for each in graded).most_common(1)[0][0]]
    head = {"input": "none", "bytes": 0, "classifier": "majority"}
    return head | _damage_scores(graded, [level] * len(graded))


def _damage_scores(graded: list[Graded], given: list[str | None]) -> Row:
    """Crops of one photo are resampled together."""
    by_photo: dict[str, Counts] = defaultdict(lambda: np.zeros((len(DAMAGE_LEVELS), 2), np.int64))
    for (scene, level), said in zip(graded, given, strict=True):
        by_photo[scene.name][level] += said == DAMAGE_LEVELS[level], 1
    photos = list(by_photo.values())

    def balanced(counts: Counts) -> float:
        right, asked = counts[np.sum(photos, 0)[:, 1] > 0].T
        return float(np.mean(right / asked)) if asked.all() else np.nan

    recalls = zip(DAMAGE_LEVELS, np.sum(photos, 0).tolist(), strict=True)
    return {
        "error %": with_interval(
            photos, lambda counts: 1 - counts[:, 0].sum() / counts[:, 1].sum()
        ),
        "balanced accuracy %": with_interval(photos, balanced),
    } | {level: f"{right} of {asked}" for level, (right, asked) in recalls}


def with_interval(
    photos: list[Counts], score: Callable[[Counts], float], *, scale: int = 100, digits: int = 1
) -> list[float | None]:
    """The score, and the ends of its 95% interval. They are in percent unless `scale` is given."""
    figures = score(np.sum(photos, 0)), *interval(photos, score)
    return [rounded(scale * each, digits) for each in figures]
