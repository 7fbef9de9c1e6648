import contextlib
import dataclasses
import json

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout import AskSettings, CannotAnswerError, InputError, ask, load_task, read_task_mask
from floodscout.cli import main
from floodscout_core.answering.questions import FLOODNET_KINDS, Question, QuestionKind
from floodscout_core.answering.wording import parse_question
from floodscout_core.masks.classes import FLOODNET, UNKNOWN, WATER_OR_LAND, ClassTable
from floodscout_core.masks.grid import enlarge
from floodscout_core.masks.task_mask import Task, TaskMask, rectangles
from floodscout_link.codec.detail import DetailEncoder
from floodscout_link.files.mask_files import write_frame, write_task_mask
from floodscout_link.protocol.metadata import StreamMetadata
from masks import (
    DRY_BUILDING,
    DRY_ROAD,
    FLOODED_BUILDING,
    FLOODED_ROAD,
    GRASS,
    WATER,
    any_masks,
    blobs,
    packer,
    picture_of,
    pictures,
    receive,
    sealed,
    street,
)
from scenes import write_photo
from semantic_extractor.answering.answer import answer
from semantic_extractor.answering.photo import SegmentedPhoto

# Each with its answer for two flooded houses, three dry ones and a road that is half under water.
REWORDINGS = {
    "5": [
        "How many buildings can be seen in the image?",
        "how many houses are there",
        "Count the buildings.",
        "Roughly how many buildings are located in the provided image?",
        "Can you count the buildings for me?",
        "Estimate the number of houses",
        "What's the total number of structures in this photo?",
        "Could you tell me how many homes you can see?",
        "building count",
        "Count all the buildings in the whole picture, please",
    ],
    "2": [
        "How many flooded buildings can be seen in this image?",
        "HOW MANY BUILDINGS ARE FLOODED?",
        "How many houses are under water?",
        "Number of homes affected by the flood",
        "How many of the buildings have been inundated?",
        "How many buildings are not dry?",
        "How many buildings appear to be flooded?",
        "How many homes are submerged in water?",
        "How many houses got flooded?",
    ],
    "3": [
        "How many buildings are non flooded in this image?",
        "How many non-flooded buildings are there?",
        "How many houses aren\u2019t flooded?",
        "How many buildings have not been flooded?",
        "Count the dry houses",
        "How many buildings weren't flooded?",
        "How many homes are unaffected?",
        "How many unflooded buildings does the scene contain?",
    ],
    "flooded,non flooded": [
        "What is the condition of the road in this image?",
        "What state is the street in?",
        "Is the road flooded or not?",
        "How is the road?",
        "road condition?",
    ],
    "flooded": [
        "What is the overall condition of the given image?",
        "What is the general state of this area?",
        "Is this scene flooded or non flooded?",
    ],
    "No": [
        "Is the entire road flooded?",
        "Is the road completely under water?",
        "Are all of the streets flooded?",
        "Is the entire road non flooded?",
        "Is the road dry?",
        "Is this a dry road?",
        "Is this a flood-free street?",
        "Is the road as a whole flooded?",
        "Is the road flooded everywhere?",
        "Is the whole road free of water?",
        "Is the area not flooded?",
    ],
    "Yes": [
        "Is the road flooded?",
        "Is any part of the road flooded?",
        "Is there water on the road?",
        "Is part of the road dry?",
        "Is this area flooded?",
        "Is there any flooding?",
        "Does the road appear to be flooded?",
        "Is there standing water across the road?",
        "Is the village under water?",
        "Are the buildings flooded?",
        "Are any buildings flooded?",
    ],
}


def says(seen, question, **options):
    seen = seen if isinstance(seen, TaskMask) else TaskMask(mask=seen, classes=FLOODNET)
    return answer(seen, parse_question(question), **options)


def half_flooded():
    mask = street()
    mask[170:210, :256] = FLOODED_ROAD
    return mask


@pytest.mark.parametrize(
    ("question", "right"), [(each, right) for right, many in REWORDINGS.items() for each in many]
)
def test_rewordings(question, right):
    assert says(half_flooded(), question) == right


@pytest.mark.parametrize(
    "question",
    [
        "",
        "How many cars are there?",
        "How many people are in the flooded buildings?",
        "How many buildings are on fire?",
        "How many buildings are damaged?",
        "How many buildings are completely submerged?",
        "How many roads are flooded?",
        "Which roads are flooded?",
        "Is the road safe?",
        "Can we get over the flooded road?",
        "Can I remain on the flooded road?",
        "Is there a current in the floodwater?",
        "Is the road sign underwater?",
        "How many rooftops are submerged?",
        "How many photos contain buildings?",
        "How many buildings are \U0001f525?",
        "Which area is damaged?",
        "Is there a flood-free spot?",
        "Will the road flood?",
        "Could the road be flooded?",
        "Is the road not entirely flooded?",
        "Isn't the road flooded?",
        "Is the area dry?",
        "Is the entire area flooded?",
        "Are all buildings flooded?",
        "Are there more than 3 buildings?",
        "How deep is the water?",
        "What is the condition of the buildings?",
        "Describe the image",
        "\u00bfCu\u00e1ntos edificios hay?",
        "how many " * 100,
    ],
    ids=lambda text: text[:40],
)
def test_other_questions_are_refused(question):
    with pytest.raises(CannotAnswerError, match="cannot answer"):
        parse_question(question)


WORDS = sorted({word for many in REWORDINGS.values() for each in many for word in each.split()})


@given(st.text(max_size=60) | st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join))
def test_any_text_gives_a_question_or_a_refusal_and_an_unknown_word_always_refuses(text):
    with contextlib.suppress(CannotAnswerError):
        assert parse_question(text).kind in QuestionKind
    with pytest.raises(CannotAnswerError):
        parse_question(f"{text} burning")


@pytest.mark.parametrize("size", [(96, 72), (512, 384), (1280, 720), (4000, 3000)])
@pytest.mark.parametrize(
    ("scene", "right"),
    [
        ({"flooded": 0}, ["3", "0", "3", "non flooded", "No", "Yes", "non flooded"]),
        ({"flooded": 7, "road": FLOODED_ROAD}, ["10", "7", "3", "flooded", "Yes", "No", "flooded"]),
    ],
)
def test_the_rules_at_any_size(size, scene, right):
    mask = street(**scene, size=size)
    assert [says(mask, kind.value) for kind in FLOODNET_KINDS] == right


def test_joined_roofs_are_two_a_speck_is_none_and_a_roof_has_one_state():
    mask = street(flooded=0, dry=3)
    mask[100:112, 80:130] = mask[330:338, 200:208] = DRY_BUILDING
    mask[240:300, 30:46] = FLOODED_BUILDING
    assert [says(mask, kind.value) for kind in FLOODNET_KINDS[:3]] == ["3", "0", "3"]


@pytest.mark.parametrize("width", [24, 60])
def test_a_row_of_touching_roofs_is_counted_from_any_height_and_a_garage_is_not(width):
    mask = np.full((384, 512), GRASS, np.uint8)
    for number in range(6):
        left = 20 + number * (width + 4)
        mask[100 : 100 + width, left : left + width] = DRY_BUILDING
    mask[100 + width // 3 : 100 + 2 * width // 3, 20:left] = DRY_BUILDING
    mask[100 + width : 100 + 2 * width, 20 : 20 + width // 2] = DRY_BUILDING
    assert says(mask, QuestionKind.BUILDINGS.value) == "6"


@pytest.mark.parametrize("answerer", ["rules", "learned"])
def test_specks_and_puddles_are_neither_a_flooded_road_nor_a_dry_one(answerer):
    speck, specks, puddle, lone = (street(flooded=0) for _ in range(4))
    lone[170:210] = GRASS
    speck[180:190, 300:310] = lone[180:192, 300:312] = puddle[178:202, 250:290] = FLOODED_ROAD
    for left in range(20, 500, 40):
        specks[185:194, left : left + 9] = FLOODED_ROAD
    assert says(speck, "Is the road flooded?", answerer=answerer) == "No"
    for mask in (specks, puddle, lone):
        for question in ("Is the road flooded?", QuestionKind.ROAD.value, QuestionKind.SCENE.value):
            with pytest.raises(CannotAnswerError, match="small patches of the road look wet"):
                says(mask, question, answerer=answerer)


def test_a_lone_speck_of_flooded_roof_floods_no_scene():
    mask = street(flooded=0)
    mask[320:334, 200:214] = FLOODED_BUILDING
    assert says(mask, QuestionKind.SCENE.value) == "non flooded"


def test_doubt_in_a_photo_refuses_only_what_depends_on_it():
    def asked(doubt, likeliest, kind):
        mask = likeliest.copy()
        mask[doubt] = UNKNOWN
        return SegmentedPhoto.of(mask, likeliest, FLOODNET).answer(Question(kind))

    dry, cut = street(flooded=0), street(flooded=0)
    lawn, across = np.s_[230:330, 250:380], np.s_[170:210, 250:290]
    assert [asked(lawn, dry, kind) for kind in (QuestionKind.ROAD, QuestionKind.BUILDINGS)] == [
        "non flooded",
        "3",
    ]
    assert asked(across, dry, QuestionKind.BUILDINGS) == "3"
    cut[across] = FLOODED_ROAD
    for likeliest in (dry, cut):
        with pytest.raises(CannotAnswerError, match="unknown whether part of the picture is water"):
            asked(across, likeliest, QuestionKind.ROAD)
    with pytest.raises(CannotAnswerError, match="part of the picture is unknown"):
        asked(np.s_[220:], dry, QuestionKind.BUILDINGS)


def test_a_doubtful_puddle_leaves_the_road_unproven_and_only_a_doubtful_cut_the_scene():
    def photo(*patches):
        mask = street(flooded=0)
        for patch in patches:
            mask[patch] = UNKNOWN
        return SegmentedPhoto.of(mask, street(flooded=0), FLOODNET)

    puddle, across, yards = np.s_[178:202, 250:290], np.s_[170:210, 250:290], np.s_[60:160, :330]
    assert photo(puddle).answer(Question(QuestionKind.SCENE)) == "non flooded"
    for doubtful, kind in (
        (photo(puddle), QuestionKind.ROAD),
        (photo(across), QuestionKind.SCENE),
        (photo(puddle, yards), QuestionKind.SCENE),
    ):
        with pytest.raises(CannotAnswerError, match="unknown whether part of the picture is water"):
            doubtful.answer(Question(kind))


@pytest.mark.parametrize(
    ("first", "zoomed", "counts"),
    [
        (street(flooded=0, dry=3), street(flooded=0, dry=5), ["5", "0", "5"]),
        (street(flooded=2, dry=3), street(flooded=4, dry=3), ["7", "4", "3"]),
        (street(flooded=0, dry=3), street(flooded=1, dry=3), ["3", "0", "3"]),
        (street(flooded=2, dry=3), street(flooded=0, dry=5), ["5", "2", "3"]),
        (street(), np.where(street() == FLOODED_BUILDING, DRY_BUILDING, street()), ["5", "2", "3"]),
        (street(), np.full_like(street(), UNKNOWN), ["5", "2", "3"]),
    ],
    ids=["dry", "flooded", "finds a flood", "loses the flood", "calls it dry", "sees nothing"],
)
def test_a_photo_is_counted_zoomed_in_which_never_changes_whether_it_is_flooded(
    first, zoomed, counts
):
    photo = SegmentedPhoto.of(first, first, FLOODNET, lambda: zoomed)
    assert [photo.answer(Question(kind)) for kind in FLOODNET_KINDS[:3]] == counts
    assert photo.answer(parse_question("Any flooded houses?")) == says(first, "Any flooded houses?")


def test_scattered_unknown_specks_matter_only_along_a_road():
    mask = street(flooded=0)
    for left in range(20, 380, 20):
        mask[330:336, left : left + 6] = UNKNOWN
    assert says(mask, "Is the road dry?") == "Yes"
    mask[186:192][mask[330:336] == UNKNOWN] = UNKNOWN
    with pytest.raises(CannotAnswerError, match="unknown"):
        says(mask, "Is the road dry?")


@pytest.mark.parametrize("answerer", ["rules", "learned"])
def test_classes_are_known_by_their_roles(answerer):
    names = {FLOODED_BUILDING: "house in water", DRY_ROAD: "tarmac", WATER: "river"}
    renamed = [
        dataclasses.replace(each, name=names.get(index, each.name))
        for index, each in enumerate(FLOODNET.classes)
    ]
    task = Task(name="mine", preserves=tuple(range(10)), saw_all=True)
    seen = TaskMask(mask=street(), classes=ClassTable(tuple(renamed)), task=task)
    replies = [
        says(seen, kind.value, answerer=answerer)
        for kind in (QuestionKind.SCENE, QuestionKind.ROAD)
    ]
    assert replies == [
        says(street(), k.value, answerer=answerer) for k in (QuestionKind.SCENE, QuestionKind.ROAD)
    ]
    assert replies[0] == "flooded"
    seen.mask[:170] = seen.mask[210:] = WATER
    with pytest.raises(CannotAnswerError, match="open water"):
        says(seen, QuestionKind.ROAD.value, answerer=answerer)


@pytest.mark.parametrize("answerer", ["rules", "learned"])
def test_with_no_road_in_view_nothing_is_said_of_it(answerer):
    with pytest.raises(CannotAnswerError, match="no road"):
        says(street(road=None), "Is the road dry?", answerer=answerer)


@given(any_masks(st.sampled_from([*range(10), UNKNOWN])), st.sampled_from(list(QuestionKind)))
def test_any_mask_gives_an_answer_of_the_right_kind_or_a_refusal(mask, kind):
    for answerer in ("auto", "learned"):
        with contextlib.suppress(CannotAnswerError):
            given_answer = answer(TaskMask(mask=mask), Question(kind), answerer=answerer)
            assert given_answer in kind.answers or given_answer.isdigit()


@pytest.mark.parametrize("task", ["none", "vqa", "vqa-learned"])
def test_a_blank_frame_is_never_called_dry_or_empty(task):
    made = load_task(task).apply(np.full((384, 512), UNKNOWN, np.uint8), FLOODNET)
    for kind in FLOODNET_KINDS:
        with pytest.raises(CannotAnswerError, match="part of the picture is unknown"):
            says(made, kind.value)
    seen = load_task(task).apply(np.full((384, 512), GRASS, np.uint8), FLOODNET)
    assert [says(seen, kind.value) for kind in (QuestionKind.BUILDINGS, QuestionKind.SCENE)] == [
        "0",
        "non flooded",
    ]


@pytest.mark.parametrize("answerer", ["rules", "learned"])
def test_nothing_is_called_dry_beside_what_may_be_a_flood(answerer):
    lapped, awash = street(flooded=0), street(flooded=0, dry=0)
    lapped[60:170][lapped[60:170] == GRASS] = awash[:165] = awash[215:] = WATER
    for question in (QuestionKind.SCENE.value, "Is the road flooded?"):
        for mask, cause in (
            (lapped, "water stands against a dry"),
            (awash, "% of the picture is open"),
        ):
            with pytest.raises(CannotAnswerError, match=cause):
                says(mask, question, answerer=answerer)


def test_the_default_task_does_not_call_houses_in_water_dry():
    mask = street(flooded=0, dry=6)
    mask[:160][mask[:160] != DRY_BUILDING] = WATER
    for seen in (mask, load_task("map").apply(mask, FLOODNET)):
        for question in ("Is the area flooded?", "Any flooded houses?", QuestionKind.DAMAGE.value):
            with pytest.raises(CannotAnswerError, match="stands against a dry building"):
                says(seen, question)


@pytest.mark.parametrize("task", ["none", "vqa", "vqa-learned"])
@pytest.mark.parametrize("width", [20, 40, 80])
def test_no_answerer_calls_a_road_dry_that_water_cuts(task, width):
    mask = street(flooded=0)
    mask[170:210, 250 : 250 + width] = FLOODED_ROAD
    for answerer in ("auto", "learned"):
        made = load_task(task).apply(mask, FLOODNET)
        assert says(made, "Is the road dry?", answerer=answerer) == "No"


def test_a_thin_unknown_strip_may_be_a_flooded_road():
    mask = street(flooded=0)
    mask[330:333] = UNKNOWN
    for seen in (mask, load_task("roads").apply(mask, FLOODNET)):
        with pytest.raises(CannotAnswerError, match="unknown"):
            says(seen, "Is the road dry?")


def test_small_houses_count_as_well_in_water_as_on_grass():
    mask = np.full((384, 512), WATER, np.uint8)
    for left in range(20, 480, 59):
        mask[100:119, left : left + 19] = FLOODED_BUILDING
    assert says(mask, QuestionKind.FLOODED_BUILDINGS.value) == "8"


def test_a_task_is_known_by_what_it_keeps_and_not_by_its_name(tmp_path):
    (tmp_path / "damage.yaml").write_text("merge: {houses: [dry building, flooded building]}")
    write_task_mask(
        tmp_path / "a.png", load_task(tmp_path / "damage.yaml").apply(street(), FLOODNET)
    )
    for kind in (QuestionKind.DAMAGE, QuestionKind.DRY_BUILDINGS):
        with pytest.raises(CannotAnswerError, match="does not preserve"):
            ask(tmp_path / "a.png", kind.value, AskSettings(classes="floodnet"))


def test_a_coarse_mask_that_is_packed_again_does_not_pass_for_a_whole_one(tmp_path):
    source = write_photo(tmp_path / "0/a.png", street()).parent
    for turn, options in enumerate((["--max-width", "8", "--classes", "floodnet"], []), 1):
        assert main(["pack", str(source), "--out", str(tmp_path / f"{turn}.fslink"), *options]) == 0
        source = tmp_path / str(turn)
        assert main(["unpack", str(tmp_path / f"{turn}.fslink"), "--out", str(source)]) == 0
        with pytest.raises(CannotAnswerError, match=r"8x6 cells|coarse copy"):
            ask(source / "a.png", QuestionKind.FLOODED_BUILDINGS.value)


def test_a_picture_of_a_mask_is_not_segmented(tmp_path):
    colours = np.array([entry.color_rgb for entry in FLOODNET.classes], np.uint8)[street()]
    with pytest.raises(InputError, match="has colour"):
        ask(write_photo(tmp_path / "colours.png", colours), QuestionKind.BUILDINGS.value)


def test_a_task_answers_only_from_what_it_preserves():
    made = load_task("map").apply(street(), FLOODNET)
    assert says(made, QuestionKind.FLOODED_BUILDINGS.value) == "2"
    for answerer in ("rules", "learned"):
        with pytest.raises(CannotAnswerError, match="'map' does not preserve the class 'dry buil"):
            says(made, QuestionKind.BUILDINGS.value, answerer=answerer)
    with pytest.raises(CannotAnswerError, match="'vqa-learned' does not preserve"):
        says(load_task("vqa-learned").apply(street(), FLOODNET), "Road status", answerer="rules")
    with pytest.raises(CannotAnswerError, match="no class 'flooded building'"):
        says(TaskMask(mask=street() * 0, classes=WATER_OR_LAND), QuestionKind.SCENE.value)


def test_the_learned_filter_keeps_a_flooded_road_that_has_no_flooded_house_beside_it():
    for road, right in ((FLOODED_ROAD, "flooded"), (DRY_ROAD, "non flooded")):
        made = load_task("vqa-learned").apply(street(flooded=0, road=road), FLOODNET)
        assert [says(made, kind.value) for kind in (QuestionKind.ROAD, QuestionKind.SCENE)] == [
            right,
            right,
        ]


def test_damage_rises_with_the_flooded_buildings():
    masks = [street(flooded=0), street(flooded=5, dry=0, road=FLOODED_ROAD)]
    masks.append(cv2.dilate((masks[1] == FLOODED_BUILDING).astype(np.uint8), np.ones((70, 36))))
    masks[2] = np.where(masks[2], FLOODED_BUILDING, masks[1]).astype(np.uint8)
    assert says(load_task("map").apply(masks[2], FLOODNET), "How damaged is the area?") == "major"
    made = [load_task("damage").apply(mask, FLOODNET) for mask in masks]
    assert [says(each, "How bad is the damage?") for each in made] == [
        "superficial",
        "medium",
        "major",
    ]


def received(tmp_path, made, keep=slice(None), described=True, grid=None):
    picture = picture_of(made.mask, StreamMetadata(classes=made.classes, task=made.task))
    encoder = DetailEncoder(picture, small := packer(128))
    parts = (encoder.on_grid(grid) if grid else encoder.exact).parts
    (arrived,) = pictures(receive(sealed(small.metadata(picture) * described + parts[keep])))
    write_frame(tmp_path / "received.png", arrived)
    return tmp_path / "received.png"


def test_a_lost_region_is_named_and_only_what_was_seen_flooded_still_stands(tmp_path):
    mask = half_flooded()
    mask[300:] = blobs(512, 84, values=(GRASS, DRY_ROAD), side=8)
    made = dataclasses.replace(load_task("vqa"), max_side=512).apply(mask, FLOODNET)
    assert ask(received(tmp_path, made), QuestionKind.BUILDINGS.value) == "5"
    path = received(tmp_path, made, slice(2))
    seen, lost = read_task_mask(path), np.zeros(mask.shape, bool)
    for x, y, width, height in seen.lost:
        lost[y : y + height, x : x + width] = True
    assert lost[-1].all() and np.array_equal(seen.mask, np.where(lost, UNKNOWN, made.mask))
    assert [ask(path, q) for q in ("Is the road flooded?", "Any flooded homes?")] == ["Yes", "Yes"]
    for kind in (
        QuestionKind.BUILDINGS,
        QuestionKind.FLOODED_BUILDINGS,
        QuestionKind.ROAD_ALL_FLOODED,
    ):
        with pytest.raises(CannotAnswerError, match=r"\d+% of the mask was lost"):
            ask(path, kind.value)

    assert main(["pack", str(path), "--out", str(tmp_path / "again")]) == 0
    assert main(["unpack", str(tmp_path / "again"), "--out", str(tmp_path / "back")]) == 0
    with pytest.raises(CannotAnswerError, match="unknown"):
        ask(tmp_path / "back/received.png", QuestionKind.BUILDINGS.value)


def test_a_mask_is_not_read_before_its_metadata_or_from_a_preview(tmp_path):
    made = load_task("map").apply(street(), FLOODNET)
    for question in (QuestionKind.BUILDINGS.value, QuestionKind.DAMAGE.value):
        with pytest.raises(CannotAnswerError, match="description has not arrived"):
            ask(received(tmp_path, made, described=False), question)
    with pytest.raises(CannotAnswerError, match="only 24x18 cells"):
        ask(
            received(tmp_path, made, grid=(24, 18)),
            QuestionKind.DRY_BUILDINGS.value.replace("non ", ""),
        )
    made = load_task("buildings").apply(street(), FLOODNET)
    with pytest.raises(CannotAnswerError, match="coarse copy"):
        ask(received(tmp_path, made, grid=(64, 48)), QuestionKind.BUILDINGS.value)


def test_a_live_picture_keeps_a_small_class_that_its_task_preserves():
    mask = np.full((192, 256), GRASS, np.uint8)
    mask[1::16, 1::16] = mask[2::16, 1::16] = DRY_ROAD

    def road_shown(task):
        picture = picture_of(mask, StreamMetadata(classes=FLOODNET, task=task))
        cells = DetailEncoder(picture, packer(), min_iou=0.95).overview.cells
        return (enlarge(cells, (256, 192))[mask == DRY_ROAD] == DRY_ROAD).mean()

    assert road_shown(None) == 0
    assert road_shown(load_task("map").apply(mask, FLOODNET).task) >= 0.8


@given(any_masks(st.integers(0, 1)))
def test_rectangles_cover_a_region_exactly_once(mask):
    cover = np.zeros_like(mask)
    for x, y, width, height in rectangles(mask.view(bool)):
        cover[y : y + height, x : x + width] += 1
    assert np.array_equal(cover, mask)


def test_the_command_prints_the_answer_alone_for_any_form_of_mask(tmp_path, capsys):
    palette = PIL.Image.fromarray(street()).convert("P")
    palette.putpalette([value for entry in FLOODNET.classes for value in entry.color_rgb])
    palette.save(tmp_path / "palette.png")
    write_photo(tmp_path / "grey.tif", street())
    write_photo(tmp_path / "rgb.png", np.dstack([street()] * 3))
    write_task_mask(tmp_path / "task.png", load_task("vqa").apply(street(), FLOODNET))
    for path in tmp_path.iterdir():
        assert main(["ask", str(path), "how", "many", "buildings?"]) == 0
        assert capsys.readouterr() == ("5\n", "")
    assert main(["ask", str(path), "How many boats?"]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and "the word 'boats'" in printed.err


def test_a_photo_is_segmented_and_a_black_one_is_not_read_as_an_empty_mask(flight, tmp_path):
    for answerer in ("rules", "learned"):
        path = write_photo(tmp_path / "photo.png", flight.render(140)[0])
        assert ask(path, QuestionKind.SCENE.value, AskSettings(answerer=answerer)) == "flooded"
    with pytest.raises(CannotAnswerError, match="unknown"):
        ask(write_photo(tmp_path / "black.png", np.zeros((99, 99, 3), np.uint8)), "Count houses")
    assert (
        ask(write_photo(tmp_path / "empty.png", np.zeros((99, 99), np.uint8)), "Count houses")
        == "0"
    )
    with pytest.raises(InputError, match=r"ids\.png holds the id 12"):
        ask(write_photo(tmp_path / "ids.png", np.full((99, 99), 12, np.uint8)), "Count houses")


def test_the_study_scores_what_ask_says_over_val_and_test(data, tmp_path):
    options = ["--data", str(data), "--out", str(tmp_path), "--split", "val+test"]
    assert main(["study", *options]) == 2
    assert main(["study", *options, "--part", "ask"]) == 0
    rows = json.loads((tmp_path / "report.json").read_text())["ask"]
    assert [(row["split"], row["asked"]) for row in rows] == [
        ("val", 6),
        ("test", 6),
        ("val+test", 12),
    ]
    errors = []
    for photo in sorted(data.glob("floodnet/Train/Labeled/*/image/[2-5].jpg")):
        with contextlib.suppress(CannotAnswerError):
            errors.append(abs(int(ask(photo, QuestionKind.BUILDINGS.value)) - 5))
    assert rows[-1]["mean error of counts"][0] == pytest.approx(np.mean(errors), abs=0.01)
    assert (rows[-1]["counts"], rows[-1]["counts refused"]) == (4, 4 - len(errors))
