"""Label photos with a large teacher, as more data for `train`. The same command again resumes."""

import argparse
from pathlib import Path

from floodscout.commands.options import add_data_option
from floodscout_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "photos",
        type=Path,
        nargs="*",
        metavar="FOLDER",
        help="Of unlabelled photos. Those of a collection are taken too.",
    )
    add_data_option(parser)
    parser.add_argument(
        "--points", type=Path, metavar="FILE", help="Hints: a table of file, x, y and label."
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Default: taught in the data, where train looks."
    )
    parser.add_argument(
        "--teacher",
        default="facebook/dinov2-base",
        metavar="NAME",
        help="A DINOv2 on huggingface.co, or its folder. Default: facebook/dinov2-base.",
    )


def execute(arguments: argparse.Namespace) -> None:
    from floodscout_io.recordings.photos import list_photos
    from floodscout_lab.datasets.collection import NADIR, unlabelled_photos
    from floodscout_lab.datasets.folders import TAUGHT
    from floodscout_lab.datasets.places import read_places
    from floodscout_lab.teacher.teaching import teach

    folders = {NADIR: photos} if (photos := unlabelled_photos(arguments.data)) else {}
    folders |= {p.name: p.wet for p in read_places(arguments.data) if p.split == "train" and p.wet}
    for folder in arguments.photos:
        if (name := folder.resolve().name) in folders:
            raise InputError(f"two folders of photos are named {name}: rename one")
        folders[name] = list_photos(folder)
        if not folders[name]:
            raise InputError(f"{folder} holds no photos: give their own folder")
    if not folders:
        raise InputError("there is nothing to label: give a folder of photos")
    out = arguments.out or arguments.data / TAUGHT
    teach(folders, arguments.points, data=arguments.data, out=out, name=arguments.teacher)
    print(f"Wrote model-labelled masks for {sum(map(len, folders.values()))} photo(s) in {out}")
