"""The shipped tasks on FloodNet's test split."""

import contextlib
import json

import pytest

from floodscout import CannotAnswerError, ask
from floodscout.cli import main
from floodscout_lab.datasets.collection import NADIR, labelled_photos
from floodscout_lab.task_training.question_file import find_questions


def test_from_photo_to_answer_through_the_default_filter_and_the_codec(shared_data, tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "out"
    photos.mkdir()
    for photo in labelled_photos(shared_data, NADIR, "test"):
        (photos / photo.image_path.name).symlink_to(photo.image_path)
    for command in (
        ["run", photos, "--out", out, "--task", "vqa"],
        ["pack", out / "masks", "--out", tmp_path / "before"],
        ["pack", out / "task_masks", "--out", tmp_path / "after"],
        ["unpack", tmp_path / "after", "--out", tmp_path / "back"],
    ):
        assert main(list(map(str, command))) == 0
    questions, asked, right = find_questions(shared_data / NADIR), 0, 0
    for path in (tmp_path / "back").iterdir():
        for question, truth in questions[path.stem]:
            asked += 1
            with contextlib.suppress(CannotAnswerError):
                right += ask(path, question.text) == truth
    assert asked == 192 and right >= 0.75 * asked
    assert (tmp_path / "after").stat().st_size <= 0.2 * (tmp_path / "before").stat().st_size


@pytest.fixture(scope="module")
def report(shared_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    assert main(["study", "--data", str(shared_data), "--out", str(out), "--split", "test"]) == 0
    return json.loads((out / "report.json").read_text())


@pytest.mark.parametrize(
    ("whole", "filtered", "share"),
    [
        (("predicted mask", "rules"), ("class filter vqa, at 80", "rules"), 0.2),
        (("downscaled to 128", "rules"), ("learned filter vqa-learned, at 128", "auto"), 0.5),
        (("downscaled to 128", "learned"), ("learned filter vqa-learned, at 128", "learned"), 0.5),
    ],
)
def test_a_filter_saves_its_share_for_at_most_two_points(report, whole, filtered, share):
    rows = {(row["input"], row["answerer"]): row for row in report["questions"]}
    assert rows[filtered]["bytes"] <= share * rows[whole]["bytes"]
    assert rows[filtered]["error %"][0] <= rows[whole]["error %"][0] + 2


def test_damage_is_graded_through_its_filter_at_half_the_bytes(report):
    rows = {row["input"]: row for row in report["damage"] if row["dataset"] == NADIR}
    whole, filtered = rows["downscaled to 96"], rows["learned filter damage, at 96"]
    assert filtered["balanced accuracy %"][0] >= 60
    assert rows["none"]["balanced accuracy %"] == [33.3] * 3
    assert filtered["bytes"] <= whole["bytes"] / 2
