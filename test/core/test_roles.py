"""A class means what its role says, wherever its table goes, and never what its name suggests."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError, load_task, read_task_mask
from floodscout.cli import main
from floodscout_core.images.frame import size_of
from floodscout_core.masks.classes import (
    DRY_ROLES,
    FLOODNET,
    RESCUENET,
    UNKNOWN,
    ClassTable,
    MaskClass,
    Role,
)
from floodscout_core.masks.coarsen import coarsen, kinds_of
from floodscout_core.masks.grid import enlarge
from floodscout_lab.datasets.legends import read_class_file
from floodscout_lab.training.trainer import _adapted
from floodscout_link.codec.prediction import filled, what_is_new
from floodscout_link.protocol import metadata
from floodscout_link.protocol.metadata import StreamMetadata
from masks import any_masks, write_folder
from ttr_segmentation.weights import load_model, save_model

OWN_ROLES = {
    "Wiese": Role.OPEN_DRY_GROUND,
    "Gew\u00e4sser": Role.WATER,
    "Stra\u00dfe": Role.DRY_ROAD,
    "submerged road": Role.WATER,
    "washed out road": Role.NONE,
    "grass": Role.COVER,
    "Haus im Wasser": Role.FLOODED_BUILDING,
}
OWN = ClassTable(
    tuple(MaskClass(name=n, color_rgb=(0, 0, 0), role=role) for n, role in OWN_ROLES.items())
)
EVERY_ID = np.arange(len(OWN), dtype=np.uint8)[None]


def roles(table):
    return [entry.role for entry in table.classes]


def without_roles(table):
    """As format 1 was first written."""
    return [{k: v for k, v in entry.items() if k != "role"} for entry in table.to_list()]


def shown(made):
    return [None if i == UNKNOWN else made.classes.classes[i].role for i in made.mask[0]]


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("submerged road", Role.NONE),
        ("washed out road", Role.NONE),
        ("road", Role.NONE),
        ("flood field", Role.NONE),
        ("not dry road", Role.NONE),
        ("dry road?", Role.NONE),
        ("no water seen", Role.NONE),
        ("flooded road", Role.NONE),
        ("Road-non-flooded", Role.DRY_ROAD),
        ("Building-flooded", Role.FLOODED_BUILDING),
        ("Building_No_Damage", Role.COVER),
        ("open dry ground", Role.OPEN_DRY_GROUND),
    ],
)
def test_a_table_without_roles_gets_them_only_for_exactly_known_names(name, role):
    entries = [{"name": name, "is_water": False}, {"name": "dry road", "is_water": True}]
    table = ClassTable.from_list([entry | {"color_rgb": [0, 0, 0]} for entry in entries])
    assert roles(table) == [role, Role.WATER]


@pytest.mark.parametrize("table", [FLOODNET, RESCUENET])
def test_the_built_in_tables_read_the_same_without_their_roles(table):
    assert ClassTable.from_list(without_roles(table)) == table
    text = zlib.decompressobj(-15, metadata._USUAL).decompress(StreamMetadata(classes=table).code)
    assert json.loads(text) == {"classes": without_roles(table)}


@pytest.mark.parametrize(
    ("more", "cause"),
    [({"role": "dry"}, "is not one of water"), ({"role": "cover", "is_water": True}, "marked as")],
)
def test_a_role_that_is_unknown_or_contradicted_is_refused(more, cause):
    with pytest.raises(ValueError, match=cause):
        ClassTable.from_list([*OWN.to_list(), {"name": "a", "color_rgb": [0, 0, 0]} | more])


def test_roles_cross_the_link_into_the_received_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "masks", {"a": EVERY_ID.repeat(8, 0)})
    entries = [{k: v for k, v in entry.items() if k != "is_water"} for entry in OWN.to_list()]
    (tmp_path / "table.json").write_text(json.dumps(entries))
    assert main(["pack", "masks", "--out", "a.fslink", "--classes", "table.json"]) == 0
    assert main(["unpack", "a.fslink", "--out", "back"]) == 0
    assert read_task_mask(tmp_path / "back/a.png").classes == OWN


def test_weights_keep_their_roles_and_those_without_any_still_open(tmp_path):
    model, path = load_model(), tmp_path / "mine.safetensors"
    mown = ClassTable((*FLOODNET.classes[:9], replace(FLOODNET.classes[9], role=Role.COVER)))
    save_model(_adapted(model, mown), path)
    assert load_model(path).classes == mown
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() | {"classes": json.dumps(without_roles(FLOODNET))}
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), metadata))
    assert load_model(path).classes == FLOODNET


def test_the_shipped_tasks_go_by_role_in_any_table():
    water, road, cover, house = Role.WATER, Role.DRY_ROAD, Role.COVER, Role.FLOODED_BUILDING
    assert {
        name: shown(load_task(name).apply(EVERY_ID, OWN))
        for name in ("map", "roads", "flood-extent")
    } == {
        "map": [Role.OPEN_DRY_GROUND, water, road, water, Role.NONE, cover, house],
        "roads": [None, water, road, water, None, None, None],
        "flood-extent": [cover, water, cover, water, cover, cover, house],
    }


def test_a_washed_out_stretch_is_not_dry_after_the_default_task_and_a_thin_link():
    road = np.full((8, 8), OWN.names.index("Stra\u00dfe"), np.uint8)
    road[3] = OWN.names.index("washed out road")
    made = load_task("map").apply(road, OWN)
    cell = coarsen(made.mask, (1, 1), kinds_of(made.classes))
    assert not made.classes.has_role(cell, *DRY_ROLES).any()


def task_of(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    return load_task(tmp_path / "mine.yaml")


def test_a_group_is_no_drier_than_its_members_whatever_its_name(tmp_path):
    task = task_of(tmp_path, "merge:\n  dry road: [role dry road, washed out road]")
    made = task.apply(EVERY_ID, OWN)
    assert shown(made)[2] == shown(made)[4] == Role.NONE
    assert (
        StreamMetadata.from_code(StreamMetadata(classes=made.classes).code).classes == made.classes
    )


def test_a_task_gives_roles_to_a_table_that_has_none(tmp_path):
    old = ClassTable.from_list(without_roles(OWN))
    task = task_of(tmp_path, "keep: all\nroles:\n  wiese: Open_Dry_Ground\n  grass: cover")
    assert shown(task.apply(EVERY_ID, old))[:3] == [Role.OPEN_DRY_GROUND, Role.WATER, Role.NONE]
    assert shown(task.apply(EVERY_ID, old))[5] == Role.COVER


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("keep: all\nroles: {submerged road: dry road}", "gives the water class"),
        ("keep: all\nroles: {Wiese: meadow}", "'meadow' is not one of"),
        ("keep: all\nroles: {Weise: cover}", "needs the class 'Weise'"),
        ("keep: role wet", "'wet' is not one of"),
        ("keep: role cover\nroles: {grass: none}", "keeps none of"),
    ],
)
def test_a_task_with_a_wrong_role_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        task_of(tmp_path, text).check(OWN)


LAND_IDS = st.sampled_from([0, 2, 4, 5, 6])


@given(any_masks(LAND_IDS, most=40), st.integers(2, 6))
def test_a_coarse_cell_is_never_dry_where_any_of_it_may_be_wet(mask, shrink):
    grid = max(1, mask.shape[1] // shrink), max(1, len(mask) // shrink)
    coarse = enlarge(coarsen(mask, grid, kinds_of(OWN)), size_of(mask))
    may_be_wet = OWN.has_role(mask, Role.NONE)
    assert not (OWN.has_role(coarse, *DRY_ROLES) & may_be_wet).any()


def test_coarsening_does_not_join_flooded_buildings_across_dry_ground():
    row = np.array([[6, 6, 6, 6, 0, 0, 6, 6, 6]], np.uint8)
    assert coarsen(row, (3, 1), kinds_of(OWN)).tolist() == [[6, 0, 6]]


@pytest.mark.parametrize("now", [4, 5, 6])
def test_dry_ground_is_not_carried_over_what_is_no_longer_seen_dry(now):
    road = np.full((9, 9), 2, np.uint8)
    cells = road.copy()
    cells[4] = now
    assert (filled(what_is_new(cells, road, kinds_of(OWN), reach=3), road) == cells).all()


def class_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "classes.csv").write_bytes(text.encode(encoding))
    return read_class_file(tmp_path / "classes.csv").classes


def test_a_class_file_has_a_column_of_roles(tmp_path, caplog):
    rows = (f"{name};{role.value.title().replace(' ', '_')}" for name, role in OWN_ROLES.items())
    table = class_file(tmp_path, "\r\n".join(["Name;Role", *rows]), "utf-8-sig")
    assert (table.names, roles(table), caplog.text) == (OWN.names, roles(OWN), "")


@pytest.mark.parametrize(
    ("text", "expected", "told"),
    [
        (
            "name\ngrass\nwater\ndry road\nsubmerged road\nwashed out road",
            [Role.OPEN_DRY_GROUND, Role.WATER, Role.DRY_ROAD, Role.NONE, Role.NONE],
            "no role to submerged road, washed out road",
        ),
        (
            "name,water\ngrass,\nwater,yes\nfloodwater,\nflood field,",
            [Role.OPEN_DRY_GROUND, Role.WATER, Role.WATER, Role.NONE],
            "no role to flood field",
        ),
    ],
)
def test_a_class_with_no_role_is_unknown_and_that_is_told(tmp_path, caplog, text, expected, told):
    assert roles(class_file(tmp_path, text)) == expected and told in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name;water\nStra\u00dfe;no\nGew\u00e4sser;yes", "line 2 .*UTF-8"),
        ("name,role\na,dry\nb,water", "line 2: the role 'dry' is not one of"),
        ("name,role,water\na,dry road,yes\nb,water,", "line 2: 'a' has the role dry road, but"),
    ],
)
def test_a_class_file_that_would_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        class_file(tmp_path, text, "cp1252")
