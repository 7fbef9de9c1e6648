"""The shipped tasks on FloodNet's test split."""

import contextlib
import json

import pytest

from floodscout import CannotAnswerError, ask
from floodscout.cli import main
from floodscout_lab.datasets.collection import NADIR, labelled_photos
from floodscout_lab.task_training.question_file import find_questions

REFUSES_MORE = pytest.mark.xfail(reason="doubt is refused: see docs/background/study.md")


@pytest.fixture(scope="module")
def through_the_link(shared_data, tmp_path_factory):
    """The shares of answers that are right and wrong, and of the bytes that the filter leaves."""
    tmp_path = tmp_path_factory.mktemp("link")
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
    questions, asked, replies = find_questions(shared_data / NADIR), 0, []
    for path in (tmp_path / "back").iterdir():
        for question, truth in questions[path.stem]:
            asked += 1
            with contextlib.suppress(CannotAnswerError):
                replies.append(ask(path, question.text) == truth)
    assert asked == 192
    before, after = ((tmp_path / name).stat().st_size for name in ("before", "after"))
    return replies.count(True) / asked, replies.count(False) / asked, after / before


def test_the_default_filter_takes_a_fifth_of_the_bytes_and_few_answers_are_wrong(through_the_link):
    _, wrong, size = through_the_link
    assert wrong <= 0.15 and size <= 0.2


@REFUSES_MORE
def test_three_quarters_of_the_questions_are_answered_rightly(through_the_link):
    assert through_the_link[0] >= 0.75


@pytest.fixture(scope="module")
def on_photos(shared_data, tmp_path_factory):
    """The study's row for `ask` over `val` and `test` together."""
    out = tmp_path_factory.mktemp("ask")
    options = ["--data", str(shared_data), "--out", str(out), "--split", "val+test"]
    assert main(["study", *options, "--part", "ask"]) == 0
    return json.loads((out / "report.json").read_text())["ask"][-1]


def test_counts_on_photos_are_all_given_and_off_by_under_three(on_photos):
    assert on_photos["counts refused"] == 0
    assert on_photos["mean error of counts"][0] <= 2.76


@pytest.mark.xfail(strict=True, reason="not reached: see docs/background/study.md")
def test_four_fifths_of_the_questions_on_photos_are_answered_rightly(on_photos):
    assert on_photos["error %"][0] <= 20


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


@pytest.fixture
def damage(report):
    return {row["input"]: row for row in report["damage"] if row["dataset"] == NADIR}


def test_damage_is_graded_through_its_filter_at_half_the_bytes(damage):
    whole, filtered = damage["downscaled to 96"], damage["learned filter damage, at 96"]
    assert damage["none"]["balanced accuracy %"] == [33.3] * 3
    assert filtered["balanced accuracy %"][1] > 33.3
    assert filtered["bytes"] <= whole["bytes"] / 2


def test_damage_is_graded_at_a_balanced_accuracy_of_60(damage):
    assert damage["learned filter damage, at 96"]["balanced accuracy %"][0] >= 60
