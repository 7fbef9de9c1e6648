"""What cannot be told is unknown, and not dry."""

import cv2
import numpy as np
import pytest
import torch

from floodscout import Segmenter, SegmenterSettings
from floodscout.cli import main
from floodscout_core.masks.classes import UNKNOWN
from scenes import (
    GRASS,
    WATER,
    blue_is_water,
    ground,
    read_results,
    with_ponds,
    write_photo,
)

SCENE = with_ponds(ground(384, 256))


def mask_of(image, **settings):
    return Segmenter(SegmenterSettings(**settings), model=blue_is_water()).segment(image).mask


@pytest.mark.parametrize("reuse", ["auto", "paper", "off"])
def test_even_odds_are_unknown_and_are_reused_like_any_class(reuse):
    model = blue_is_water()
    with torch.no_grad():
        model.network[0].weight.zero_()
        model.network[0].bias[WATER] = -0.2
    segmenter = Segmenter(SegmenterSettings(reuse=reuse), model=model)
    results = [segmenter.segment(SCENE, index / 30) for index in range(3)]
    assert all((result.mask == UNKNOWN).all() for result in results)
    assert (results[1].active_fraction < 0.5) == (reuse != "off")
    sure = Segmenter(SegmenterSettings(reuse=reuse, dry_chance=0.5), model=model)
    assert (sure.segment(SCENE).mask == GRASS).all()


@pytest.mark.parametrize(
    "air", [(200, 200, 200), (150, 158, 168), (235, 232, 225), (90, 90, 92), (150, 170, 190)]
)
def test_fog_is_unknown_and_haze_is_not(air):
    noise = np.random.default_rng(0).normal(0, 2, SCENE.shape)
    glow = np.linspace(-15, 15, len(SCENE))[:, None, None]
    fog, haze = (
        (SCENE * seen + np.multiply(air, 1 - seen) + glow + noise).clip(0, 255).astype(np.uint8)
        for seen in (0.12, 0.6)
    )
    assert (mask_of(fog) == UNKNOWN).all()
    assert (mask_of(haze, dry_chance=0.5) != UNKNOWN).all()


def test_tinted_fog_with_a_caption_is_never_dry():
    fog = (SCENE * 0.05 + np.multiply((200, 185, 160), 0.95)).astype(np.uint8)
    cv2.putText(fog, "REC", (20, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0))
    assert GRASS not in mask_of(fog)


@pytest.mark.parametrize("level", [15, 252])
def test_a_frame_that_is_mostly_lost_keeps_what_it_shows(level):
    image = SCENE.copy()
    image[:180] = level
    mask = mask_of(image, dry_chance=0.5)
    assert (mask[:180] == UNKNOWN).all() and (mask[184:] != UNKNOWN).all()


def test_a_run_marks_mono_and_thermal_frames_and_draws_the_most_doubtful(flight, tmp_path, capsys):
    colour = flight.render(0)[0][::2, ::2]
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    barred = colour.copy()
    barred[:100] = 0
    pictures = colour, grey, cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO)[..., ::-1], barred
    for name, picture in zip("abcd", pictures, strict=True):
        write_photo(tmp_path / f"in/{name}.png", picture)
    assert main(["run", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 0
    summary, rows, _ = read_results(tmp_path / "out")
    assert [row["unvalidated"] for row in rows] == ["0", "1", "1", "0"]
    assert summary["unvalidated_frames"] == 2 and "unvalidated" in capsys.readouterr().err
    sheet = cv2.imread(str(tmp_path / "out/doubtful.jpg"))
    first = int(np.argmax([float(row["unknown_fraction"]) for row in rows]))
    overlay = cv2.imread(str(tmp_path / f"out/overlays/{'abcd'[first]}.jpg"))
    assert np.abs(sheet[48:318, :480] - overlay.astype(int)).mean() < 8


def test_a_users_own_file_is_not_replaced_by_the_sheet(tmp_path, capsys):
    photo, own = (write_photo(tmp_path / name, SCENE) for name in ("a.png", "out/doubtful.jpg"))
    assert main(["run", str(photo), "--out", str(own.parent), "--overwrite"]) == 2
    assert "doubtful.jpg exists, and is not from a run" in capsys.readouterr().err
