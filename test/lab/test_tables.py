"""Tables with accents, as spreadsheets and file systems encode them."""

import unicodedata
from functools import partial
from pathlib import Path

import pytest

from floodscout import InputError
from floodscout_lab.datasets.labelled import read_assignments
from floodscout_lab.datasets.legends import read_class_file
from floodscout_lab.datasets.places import read_places
from floodscout_lab.datasets.points import read_points

TOWN = "K\u00f6ln S\u00fcd"
DECOMPOSED = unicodedata.normalize("NFD", TOWN)
TABLES = {
    "classes": (f"name,role\n{TOWN},dry road\nwater,water", read_class_file),
    "splits": (f"id,split,place\na,train,{TOWN}", read_assignments),
    "places": (f"place,split\n{TOWN},train", lambda path: read_places(path.parents[1])),
    "points": (f"photo,x,y,label\n{TOWN},3,2,water", partial(read_points, has_frames=False)),
}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "places" / TOWN / "dry").mkdir(parents=True)
    (tmp_path / "places" / TOWN / "dry/a.jpg").touch()
    return tmp_path / "places/places.csv"


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("encoding", "cause"), [("cp1252", "line 2 .*1252"), ("utf-16", "UTF-16")])
def test_another_encoding_is_named(table, kind, encoding, cause):
    text, read = TABLES[kind]
    table.write_text(text, encoding)
    with pytest.raises(InputError, match=cause):
        read(table)


def test_the_encoding_of_a_column_that_is_not_read_does_not_matter(table):
    table.write_text(f"id,split,remark\na,train,{TOWN}", "cp1252")
    assert read_assignments(table)["a"].split == "train"


@pytest.mark.parametrize("typed", [DECOMPOSED, TOWN.upper().replace(" ", "\u00a0")])
def test_a_name_finds_its_folder_or_photo_however_it_is_composed(table, typed):
    def read(kind):
        text, read = TABLES[kind]
        table.write_text(text.replace(TOWN, typed), "utf-8")
        return read(table)

    assert [place.name for place in read("places")] == [TOWN]
    assert read("points")[0].is_in(Path(f"{TOWN}.jpg"))
