"""The Floodwater dataset, on small files in its published layout."""

import contextlib
import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError, Segmenter
from floodscout.cli import main
from floodscout_io.recordings.video import Video
from floodscout_lab.datasets.collection import open_datasets
from floodscout_lab.datasets.labelled import thinned
from floodscout_lab.datasets.legends import ANY_WATER
from floodscout_lab.scoring.evaluation import evaluate
from scenes import blue_is_water, ground, is_blue, with_ponds, write_photo, write_video

WIDE = with_ponds(ground(400, 128))
FRAMES = [WIDE[:, 6 * number :][:, :192].copy() for number in range(24)]
CHUNKS = {
    "video_00001_chunk_000": "train",
    "video_00001_chunk_001": "train",
    "video_00008_chunk_000": "val",
    "video_00009_chunk_000": "val",
    "video_00012_chunk_000": "test",
}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def floodwater(tmp_path):
    """As in the published one, not every frame has a mask."""
    root, chunks, samples = tmp_path / "unzipped/floodwater-dataset-v1.0.0", [], []
    (root / "data/videos").mkdir(parents=True)
    for name, split in CHUNKS.items():
        video = f"data/videos/{name}.mp4"
        write_video(root / video, FRAMES)
        chunk = {"source_video_id": name[6:11], "split": split, "chunk_id": name}
        chunks.append(chunk | {"video_path": video, "mask_directory": f"data/masks/{name}"})
        for number in range(4, 24):
            mask = f"data/masks/{name}/{number:05d}.png"
            write_photo(root / mask, is_blue(FRAMES[number]) * np.uint8(255))
            sample = {"mask_path": mask, "video_path": video, "chunk_frame_index": number}
            samples.append({"sample_id": f"{name}_{number}"} | sample | chunk)
    write_rows(root / "metadata/chunks.csv", chunks)
    write_rows(root / "metadata/samples.csv", samples)
    return root


def test_it_is_scored_by_its_splits_and_source_videos(floodwater):
    rows = evaluate(Segmenter(model=blue_is_water()), open_datasets(floodwater.parent), "val")
    ious = [row for row in rows if row["score"] == "water IoU"]
    assert [(row["dataset"].removeprefix(floodwater.name), row["photos"]) for row in ious] == [
        ("", 40),
        ("/video_00008", 20),
        ("/video_00009", 20),
    ]
    assert min(row["value"] for row in ious) > 0.85


def test_thinned_clips_read_only_their_own_masks_and_the_right_frames(floodwater):
    clips = thinned(open_datasets(floodwater)[0].items("train"), 5)
    assert [list(clip.labels) for clip in clips] == [[4, 12, 20], [8, 16]]
    kept = {path for clip in clips for path in clip.labels.values()}
    for path in set(floodwater.rglob("*.png")) - kept:
        path.write_bytes(b"unreadable")
    shots = [shot for clip in clips for shot in clip.play()]
    assert [shot.time_s for shot in shots] == pytest.approx([0.16, 0.48, 0.8, 0.32, 0.64])
    for shot, number in zip(shots, (4, 12, 20, 8, 16), strict=True):
        assert np.abs(np.int16(FRAMES) - shot.image).mean((1, 2, 3)).argmin() == number
        assert ((shot.label == ANY_WATER) == is_blue(FRAMES[number])).all()


@pytest.mark.slow
def test_tune_takes_it_and_opens_nothing_of_test(floodwater, tmp_path, capsys):
    (floodwater / "data/videos/video_00012_chunk_000.mp4").unlink()
    options = ["--settling-steps", "1", "--batch-size", "2", "--crop-px", "64", "--max-photos", "4"]
    assert main(["tune", "--data", str(floodwater), "--out", str(tmp_path / "run"), *options]) == 0
    assert f"{floodwater.name}/video_00008 | 2 " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("table", "old", "new", "cause"),
    [
        ("chunks", "00001,train", "00001,test", "video 'video_00001' is in both test .* and train"),
        ("chunks", "00009,val", "00001,val", "video '00001' is in both train .* and val"),
        ("samples", "00008,val", "00008,train", "line 42: the source video 'video_00008' is in"),
        ("samples", ".mp4,5,", ".mp4,4,", "line 3: frame 4 of video_00001_chunk_000 has two"),
        ("samples", "00007.png", "00077.png", "00077.png is missing"),
        ("samples", ".mp4,23,", ".mp4,24,", "00023.png lies beyond the end"),
    ],
)
def test_tables_that_do_not_fit_are_refused_by_name(floodwater, table, old, new, cause):
    path = floodwater / f"metadata/{table}.csv"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        open_datasets(floodwater)[0].check("train")


CELLS = st.sampled_from(["a", "val", "", "1", "-1", "\u00b2", "..", "/", "\0"]) | st.text(
    max_size=3
)


@given(st.lists(st.lists(CELLS, max_size=6), max_size=2), st.sampled_from(["chunks", "samples"]))
def test_any_tables_give_clips_or_a_message(tmp_path, rows, spoilt):
    (tmp_path / "metadata").mkdir(exist_ok=True)
    (tmp_path / "v").touch()
    for name in ("chunks", "samples"):
        text = "chunk_id,split,chunk_frame_index,video_path,mask_path\na,val,0,v,v\n"
        text += "\n".join(map(",".join, rows)) if name == spoilt else ""
        (tmp_path / f"metadata/{name}.csv").write_text(text)
    with contextlib.suppress(InputError):
        assert open_datasets(tmp_path)[0].items("all")[0].labels[0] == tmp_path / "v"


def test_the_manual_pairs_are_scored_whole_and_not_trained_on(tmp_path):
    root = tmp_path / "floodwater_manual"
    for number, frame in enumerate(FRAMES[:5], 1):
        write_photo(root / f"images/sample_{number:06d}.jpg", frame)
        write_photo(root / f"masks/sample_{number:06d}.png", is_blue(frame) * np.uint8(255))
    (dataset,) = open_datasets(root)
    assert [len(dataset.items(split)) for split in ("val", "test", "all")] == [5, 5, 5]
    with pytest.raises(InputError, match="for scoring alone"):
        dataset.items("train")


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mp4", "mpeg4"), ("a.mkv", "libx264")]
)
def test_picked_frames_are_those_of_playing_the_whole_video(tmp_path, name, codec):
    video = Video(write_video(tmp_path / name, FRAMES * 2, codec=codec, rotation=90))
    whole, picked = list(video), dict(video.pick({3, 29, 30, 47, 48}))
    assert list(picked) == [3, 29, 30, 47]
    for number, frame in picked.items():
        assert frame.time_s == whole[number].time_s and (frame.image == whole[number].image).all()
