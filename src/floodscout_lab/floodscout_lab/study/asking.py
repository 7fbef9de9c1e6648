"""How often `floodscout ask` is wrong of a photo, and how far off its counts are."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from floodscout_core.answering.questions import CannotAnswerError, Question
from floodscout_core.errors import InputError
from floodscout_io.recordings.photos import read_photo
from floodscout_lab.datasets.collection import NADIR, labelled_photos, unlabelled_photos
from floodscout_lab.scoring.scores import Row
from floodscout_lab.study.errors import Counts, question_scores, tally_answers, with_interval
from floodscout_lab.task_training.question_file import Asked
from semantic_extractor.answering.photo import PhotoSegmenter, SegmentedPhoto
from ttr_segmentation.segmenter import Segmenter

MEAN_ERROR = "mean error of counts"
_ASKED, _ANSWERED, _EXACT, _OFF_BY = range(4)


def ask_rows(
    segmenter: Segmenter, data: Path, splits: Sequence[str], questions: dict[str, list[Asked]]
) -> Iterator[Row]:
    """A row for each split, which may also be `unlabelled`, and one for them all together."""
    photos, tallies = PhotoSegmenter(segmenter), {}
    for split in splits:
        if split == "unlabelled":
            paths = unlabelled_photos(data)
        else:
            paths = [photo.image_path for photo in labelled_photos(data, NADIR, split)]
        if not (paths := [path for path in paths if path.stem in questions]):
            raise InputError(f"no question is on a photo of {split}: check the Image_ID of each")
        tallies[split] = [
            _tally(photos.segment(read_photo(path)), questions[path.stem])
            for path in tqdm(paths, split, unit="photo", leave=False)
        ]
    tallies["+".join(splits)] = [tally for split in splits for tally in tallies[split]]
    for split, pairs in tallies.items():
        answers, counts = (list(each) for each in zip(*pairs, strict=True))
        total = np.sum(counts, 0).tolist()
        yield (
            {"split": split}
            | question_scores(answers)
            | {
                "counts": total[_ASKED],
                "counts refused": total[_ASKED] - total[_ANSWERED],
                "counts right": total[_EXACT],
                MEAN_ERROR: with_interval(counts, _mean_error, scale=1, digits=2),
            }
        )


def _tally(photo: SegmentedPhoto, asked: list[Asked]) -> tuple[Counts, Counts]:
    """Of all the answers, and of the counts among them."""
    replies = {question: _reply(photo, question) for question, _ in asked}
    counts = np.zeros(4, np.int64)
    for question, truth in asked:
        if truth.isdigit():
            counts[_ASKED] += 1
            if (reply := replies[question]) is not None:
                counts[_ANSWERED:] += 1, reply == truth, abs(int(reply) - int(truth))
    return tally_answers(asked, replies.get), counts


def _reply(photo: SegmentedPhoto, question: Question) -> str | None:
    try:
        return photo.answer(question)
    except CannotAnswerError:
        return None


def _mean_error(counts: Counts) -> float:
    """In buildings, over the counts that were given."""
    return float(counts[_OFF_BY] / counts[_ANSWERED]) if counts[_ANSWERED] else np.nan
