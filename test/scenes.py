"""Pictures and files that tests make, and a model whose right answer is known for any of them."""

import csv
import json
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from torch import nn

from floodscout.cli import main
from floodscout_core.masks.classes import FLOODNET
from ttr_segmentation.networks.network import Model

ROOT = Path(__file__).parents[1]
WATER, GRASS = 5, 9
BLUE = (40, 70, 170)


def ground(width, height, seed=0):
    """Textured green land."""
    rng = np.random.default_rng(seed)
    coarse = rng.normal(0, 25, (height // 8 + 2, width // 8 + 2, 1)) + np.array([110, 140, 70])
    return cv2.resize(coarse.clip(0, 255).astype(np.uint8), (width, height))


def with_ponds(image, count=12, seed=0):
    rng, image = np.random.default_rng(seed), image.copy()
    for x, y in rng.integers(0, image.shape[1::-1], (count, 2)).tolist():
        cv2.circle(image, (x, y), int(rng.integers(20, 50)), BLUE, -1)
    return image


def is_blue(image):
    return image[..., 2] > image[..., 1]


def blue_is_water(working_pixels=512 * 384):
    """A real convolution, with a halo, that calls blue water and green grass."""
    conv = nn.Conv2d(3, len(FLOODNET), 6, stride=4, padding=1)
    with torch.no_grad():
        conv.weight.zero_()
        conv.bias.fill_(-20)
        conv.weight[WATER, 1], conv.weight[WATER, 2] = -0.2, 0.2
        conv.bias[WATER], conv.bias[GRASS] = -1.5, 0
    return Model(
        network=nn.Sequential(conv),
        encoder="none",
        classes=FLOODNET,
        working_pixels=working_pixels,
        training={},
    )


def write_video(
    path, images, *, codec="libx264", pix_fmt="yuv420p", rotation=0, mirror=False, options=None
):
    with av.open(str(path), "w", options=options or {}) as container:
        quick = {"preset": "ultrafast", "crf": "14", "g": "10"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate=25, options=quick)
        stream.pix_fmt = pix_fmt
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index, image in enumerate(images):
            if not index:
                stream.height, stream.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def write_photo(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), image if image.ndim == 2 else image[..., ::-1])
    return path


def write_datasets(root, flight):
    """The three training datasets, from views of the demo village."""
    splits = ["train", "train", "val", "val", "test", "test"]
    for index in range(len(splits)):
        image, truth = (part[::2, ::2] for part in flight.render(25 * index))
        write_photo(root / f"floodnet/Train/Labeled/Flooded/image/{index}.jpg", image)
        write_photo(root / f"floodnet/Train/Labeled/Flooded/mask/{index}_lab.png", truth)
        write_photo(root / f"flood_oblique/Image/{index}.jpg", image)
        water = FLOODNET.is_water(truth).astype(np.uint8) * 255
        write_photo(root / f"flood_oblique/Mask/{index}.png", water)
    write_photo(root / "dry_nadir/0.jpg", ground(200, 150))
    for name in ("floodnet", "flood_oblique"):
        rows = "".join(f"{index},{split}\n" for index, split in enumerate(splits))
        (root / name / "splits.csv").write_text("id,split\n" + rows)
    write_questions(root / "floodnet/Questions/Training Question.json", range(len(splits)))
    return root


def write_questions(path, names):
    asked = [
        ("What is the overall condition of the given image?", "flooded"),
        ("How many buildings can be seen in this image?", 4),
        ("Is the entire road non flooded?", "No"),
    ]
    entries = [
        {
            "Image_ID": f"{name}.JPG",
            "Question": question,
            "Ground_Truth": 5 if answer == 4 and name > 1 else answer,
        }
        for name in names
        for question, answer in asked
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(dict(enumerate(entries))))
    return path


def read_results(out):
    """The summary, the table's rows and the masks that they name."""
    with (out / "frames.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    masks = [cv2.imread(str(out / row["mask"]), cv2.IMREAD_UNCHANGED) for row in rows]
    return json.loads((out / "summary.json").read_text()), rows, masks


def report(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def count_frames(path):
    with av.open(str(path)) as container:
        return sum(1 for _ in container.decode(video=0))


def iou(first, second):
    return (first & second).sum() / (first | second).sum()
