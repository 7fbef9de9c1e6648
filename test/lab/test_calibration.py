"""`floodscout calibrate`."""

import numpy as np
import pytest

from floodscout import Segmenter
from floodscout.cli import main
from floodscout_lab.datasets.collection import open_datasets
from floodscout_lab.scoring.calibration import calibrate
from scenes import BLUE, blue_is_water, write_photo
from ttr_segmentation.weights import load_model

GREEN, BLUISH_GREEN = (110, 140, 70), (40, 100, 87)
"""`blue_is_water` gives the second a lead of 1.5 for land, or 1.8 times that of 70%."""


def write_river(folder, *, doubtful_px):
    """Its left half is water, some of which looks like land."""
    image = np.full((128, 512, 3), GREEN, np.uint8)
    image[:, :256], image[:, :doubtful_px] = BLUE, BLUISH_GREEN
    for name in "ab":
        write_photo(folder / f"images/{name}.png", image)
        write_photo(folder / f"masks/{name}.png", (image[..., 0] == 40).astype(np.uint8))
    return folder


@pytest.mark.parametrize(("doubtful_px", "scale"), [(0, 0), (16, 2), (64, 1.5)])
def test_doubt_grows_until_it_catches_missed_water_or_hides_too_much(tmp_path, doubtful_px, scale):
    datasets = open_datasets(write_river(tmp_path, doubtful_px=doubtful_px))
    assert calibrate(Segmenter(model=blue_is_water()), datasets).dry == scale


def test_the_command_writes_new_weights_and_replaces_none(data, tmp_path, capsys):
    command = f"calibrate default --data {data} --out {tmp_path}/new".split()
    assert main(command) == 0
    assert f"lead of {load_model(tmp_path / 'new').calibration.dry:g} " in capsys.readouterr().out
    assert main(command) == 2 and "exists already" in capsys.readouterr().err
