import contextlib
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError, load_task
from floodscout.cli import main
from floodscout_core.answering.questions import QuestionKind
from floodscout_core.masks.classes import RESCUENET
from floodscout_lab.datasets.collection import labelled_photos, unlabelled_photos
from floodscout_lab.datasets.labelled import SPLITS
from floodscout_lab.task_training.damage_examples import grade
from floodscout_lab.task_training.question_file import read_questions
from floodscout_lab.task_training.scenes import Scene, read_scenes
from masks import FLOODED_BUILDING, GRASS, blobs
from scenes import ground, write_photo


def write_published(folder, classes=10):
    """The layout of RescueNet, and of FloodNet's supervised release."""
    for number, split in enumerate(SPLITS):
        for name in range(10 * number, 10 * number + 3):
            mask = blobs(96, 64, name, range(classes), side=16)
            write_photo(folder / f"{split}/{split}-org-img/{name}.jpg", ground(96, 64, name))
            write_photo(folder / f"{split}/{split}-label-img/{name}_lab.png", mask)


def names(root, dataset, split):
    return [photo.image_path.stem for photo in labelled_photos(root, dataset, split)]


def test_floodnets_supervised_release_and_its_extra_photos(tmp_path):
    write_published(tmp_path / "floodnet")
    for name in (20, 77):
        write_photo(tmp_path / f"floodnet/Images/Train_Image/{name}.JPG", ground(64, 64))
    assert names(tmp_path, "floodnet", "test") == ["20", "21", "22"]
    assert [path.name for path in unlabelled_photos(tmp_path)] == ["77.JPG"]


def test_a_list_of_splits_is_never_made_up_or_passed_over(data):
    write_published(data / "floodnet")
    assert names(data, "floodnet", "test") == ["4", "5"]
    (data / "flood_oblique/splits.csv").unlink()
    with pytest.raises(InputError, match=r"splits\.csv is missing"):
        names(data, "flood_oblique", "train")


def test_floodnets_larger_photos_are_cut_to_their_masks(tmp_path):
    folder = tmp_path / "floodnet/val"
    write_photo(folder / "val-org-img/1.jpg", np.zeros((3072, 4592), np.uint8))
    write_photo(folder / "val-label-img/1_lab.png", np.zeros((3000, 4000), np.uint8))
    assert labelled_photos(tmp_path, "floodnet", "val")[0].read()[0].shape == (3000, 4000, 3)


@pytest.fixture
def rescuenet(tmp_path):
    write_published(folder := tmp_path / "rescuenet", classes=11)
    (folder / "classification").mkdir()
    for number, split in enumerate(SPLITS):
        rows = "".join(f"{10 * number + level}.jpg,{level}\n" for level in range(3))
        path = folder / f"classification/RescueNet-classification-{split}.csv"
        path.write_text("Image_ID,Neighborhood_ID\n" + rows)
    return folder


def levels(root):
    scenes = read_scenes(root, "rescuenet", "val", None, keep_photos=False)
    return [each.level for each in grade(scenes, root, "rescuenet", "val")]


@pytest.mark.slow
def test_rescuenet_trains_a_segmenter_and_a_damage_filter_and_is_scored(rescuenet, data, tmp_path):
    shutil.move(rescuenet, data)
    assert levels(data) == [0, 1, 2]
    shared = f"--data {data} --dataset rescuenet --steps 2 --batch-size 2 --out {tmp_path}/runs"
    options = "--encoder test_resnet --no-pretrained --settling-steps 1 --crop-px 64"
    assert main(f"train {shared}/model {options}".split()) == 0
    task = f"train-task {shared}/task --job damage"
    assert main(task.split()) == 2
    assert main(f"{task} --model {tmp_path}/runs/model/model.safetensors".split()) == 0
    assert load_task(tmp_path / "runs/task/my-task.safetensors").classes == RESCUENET
    assert main(f"study --data {data} --runs {tmp_path}/runs --out {tmp_path}/out".split()) == 0
    majority, ours = json.loads((tmp_path / "out/report.json").read_text())["damage"][-2:]
    assert (majority["dataset"], majority["error %"][0]) == ("rescuenet", 66.7)
    assert ours["major"].endswith("of 1")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("val/val-label-img/11_lab.png", None, "is missing"),
        ("val/val-label-img/11_lab.png", np.zeros((64, 64), np.uint8), "not the size"),
        ("val/val-label-img/11_lab.png", np.full((64, 96), 11, np.uint8), "not RescueNet's"),
        ("classification/RescueNet-classification-val.csv", "10,0\n12,1", "photo 11"),
        ("classification/RescueNet-classification-val.csv", "10,3", "line 2"),
        ("classification/RescueNet-classification-val.csv", "10,0\n10.jpg,1", "two levels"),
    ],
)
def test_a_fault_in_a_dataset_names_its_file(rescuenet, name, content, cause):
    (path := rescuenet / name).unlink()
    if isinstance(content, str):
        path.write_text("Image_ID,Neighborhood_ID\n" + content)
    elif content is not None:
        write_photo(path, content)
    with pytest.raises(InputError, match=f"{path.name}.*{cause}"):
        levels(rescuenet.parent)


def test_the_stand_in_grades_each_crop_by_its_own_flooded_buildings(tmp_path):
    truth = np.full((80, 80), GRASS, np.uint8)
    truth[:20, :20] = truth[70:, 70:] = FLOODED_BUILDING
    scene = Scene(name="1", size=(80, 80), photo=None, truth=truth, predicted=None)
    graded = grade([scene], tmp_path, "floodnet", "test")
    assert [each.level for each in graded] == [2, 0, 0, 0, 0, 0, 0, 0, 1]


ROWS = [
    ("7.JPG", "How many buildings are flooded?", 3),
    ("7.JPG", "What is the condition of road?", "flooded,non flooded"),
    ("8.JPG", "Is the entire road flooded?", "No"),
]
ENTRIES = [dict(zip(("Image_ID", "Question", "Ground_Truth"), row, strict=True)) for row in ROWS]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("json", json.dumps(dict(enumerate(ENTRIES))).encode()),
        ("json", json.dumps(ENTRIES, indent=2).lower().replace("3", '"3"').encode("utf-8-sig")),
        ("JSON", json.dumps(ENTRIES).replace("3", "3.0").replace('"No"', "false").encode("utf-16")),
        (
            "csv",
            "Mine\r\n\r\nimage id;QUESTION;Ground truth\r\n7;How many buildings are flooded?"
            ";3,0\r\n;;\r\nimages\\7.jpg;What is the condition of road?;Flooded, Non-Flooded\r\n"
            "8;Is the entire road flooded?;NO".encode("utf-8-sig"),
        ),
    ],
)
def test_question_files_as_people_save_them(tmp_path, suffix, content):
    (path := tmp_path / f"questions.{suffix}").write_bytes(content)
    assert {
        name: [(q.kind, a) for q, a in asked] for name, asked in read_questions(path).items()
    } == {
        "7": [(QuestionKind.FLOODED_BUILDINGS, "3"), (QuestionKind.ROAD, "flooded,non flooded")],
        "8": [(QuestionKind.ROAD_ALL_FLOODED, "No")],
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"Ground_Truth": "1.5"}, "give 0 to 50"),
        ({"Ground_Truth": -3}, "give 0 to 50"),
        ({"Ground_Truth": "Yes"}, "no answer to"),
        ({"Ground_Truth": None}, "missing"),
        ({"Question": "How many cows?"}, "cows"),
    ],
)
def test_a_doubtful_question_names_its_entry(tmp_path, change, cause):
    (path := tmp_path / "questions.json").write_text(json.dumps({"41": ENTRIES[0] | change}))
    with pytest.raises(InputError, match=f"questions.json, entry 41: .*{cause}"):
        read_questions(path)


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.sampled_from([cell for row in ROWS for cell in row]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(list(ENTRIES[0])), inner),
)


@given(JSON.map(json.dumps).map(str.encode) | st.binary(max_size=40))
def test_any_question_file_gives_questions_or_a_message(tmp_path, content):
    for name, head in (("a.json", b""), ("a.csv", b"Image_ID,Question,Ground_Truth\n")):
        (tmp_path / name).write_bytes(head + content)
        with contextlib.suppress(InputError):
            for asked in read_questions(tmp_path / name).values():
                assert all(answer in question.kind.answers for question, answer in asked)
